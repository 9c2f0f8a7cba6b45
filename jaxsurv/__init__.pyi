from . import agents as agents
from . import envs as envs
from . import papers as papers
from . import plots as plots
from . import safety as safety
from . import sampling as sampling
from . import solvers as solvers
from .analysis.statistics import summarize as summarize
from .engine.life import Status as Status
from .engine.one_life import live as live
from .engine.streams import life_key as life_key
from .protocols import Agent as Agent
from .protocols import Briefing as Briefing
from .protocols import Environment as Environment
from .protocols import Outcome as Outcome
from .protocols import Situation as Situation
from .protocols import Start as Start
from .protocols import Transition as Transition
from .pytrees import pytree as pytree
from .pytrees import static as static
from .simulation import replay as replay
from .simulation import rerun as rerun
from .simulation import simulate as simulate

__version__: str
