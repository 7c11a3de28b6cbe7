# Launch with: ray up --no-config-cache cluster.yaml
cluster_name: conflict-sched
max_workers: 8
idle_timeout_minutes: 5
upscaling_speed: 1.0
provider:
  type: external
  module: conflict_sched.experiments.aws.provider.FallbackProvider
  region: us-east-1
  cache_stopped_nodes: false
auth_mode: token
auth:
  ssh_user: ubuntu
head_node_type: head
available_node_types:
  head:
    resources:
      CPU: 0
    node_config:
      InstanceType: m7i.xlarge
      LaunchTemplate:
        LaunchTemplateName: conflict-sched
        Version: $Latest
      BlockDeviceMappings:
      - DeviceName: /dev/sda1
        Ebs:
          VolumeSize: 60
          VolumeType: gp3
          Encrypted: true
          DeleteOnTermination: true
      MetadataOptions:
        HttpTokens: required
      IamInstanceProfile:
        Name: conflict-sched-us-east-1-head
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c7i.4xlarge
      LaunchTemplate:
        LaunchTemplateName: conflict-sched
        Version: $Latest
      BlockDeviceMappings:
      - DeviceName: /dev/sda1
        Ebs:
          VolumeSize: 60
          VolumeType: gp3
          Encrypted: true
          DeleteOnTermination: true
      MetadataOptions:
        HttpTokens: required
      InstanceMarketOptions:
        MarketType: spot
      FallbackInstanceTypes:
      - m7i.4xlarge
docker: {}
file_mounts:
  ~/conflict-sched-build: /path/to/aws/build
file_mounts_sync_continuously: false
cluster_synced_files: []
rsync_exclude: []
rsync_filter: []
initialization_commands: []
setup_commands:
- cloud-init status --wait || true
- test -x ~/.local/bin/uv || (sudo apt-get update && sudo apt-get install -y pipx && pipx install uv)
- test -d ~/venv-3.11 || ~/.local/bin/uv venv --python 3.11 ~/venv-3.11
- ~/.local/bin/uv pip install --python ~/venv-3.11 --reinstall-package conflict_sched ~/conflict-sched-build
- echo 'source ~/venv-3.11/bin/activate; export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1; export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor' > ~/conflict-sched.sh
- grep -qF 'source ~/conflict-sched.sh' ~/.bashrc || echo 'source ~/conflict-sched.sh' >> ~/.bashrc
- ~/venv-3.11/bin/conflict-sched compile
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
- ray stop
- ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ ray start --disable-usage-stats --object-manager-port=8076 --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
- ray stop
- unset RAY_OVERRIDE_RESOURCES; ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ ray start --disable-usage-stats --object-manager-port=8076 --address=$RAY_HEAD_IP:6379
