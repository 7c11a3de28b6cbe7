from conflict_sched.cli import main

main()
