from .conflicts.exact import expected_conflicts as expected_conflicts
from .finite.equilibrium import Equilibrium as Equilibrium
from .finite.nfg import write_nfg as write_nfg
from .finite.solver import solve as solve
from .stage.game import StageGame as StageGame
from .stage.game import StageSolution as StageSolution
from .stage.player import Player as Player
