from . import game as game
from . import plotting as plotting
from . import workload as workload
from .cluster.labels.registry import Node as Node
from .cluster.labels.registry import NodeRegistry as NodeRegistry
from .engine.environment.building import environment as environment
from .engine.live.replay import replay as replay
from .engine.result import Result as Result
from .engine.running import run as run
from .errors import InputError as InputError
from .errors import RunError as RunError
from .experiments.compare.compare import Comparison as Comparison
from .experiments.compare.compare import compare as compare
from .experiments.game.game import empirical_game as empirical_game
from .experiments.game.result import EmpiricalGame as EmpiricalGame
from .experiments.league.league import League as League
from .experiments.league.league import league as league
from .experiments.sweep.sweep import Sweep as Sweep
from .experiments.sweep.sweep import sweep as sweep
from .result.explanation import Explanation as Explanation
from .schedulers.users.hooks import Later as Later
from .schedulers.users.view import Job as Job
from .schedulers.users.view import Outcome as Outcome
from .schedulers.users.view import View as View
from .workload.model.workload import Workload as Workload

__version__: str
