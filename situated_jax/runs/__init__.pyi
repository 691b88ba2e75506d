from .folder import RunFolder as RunFolder
from .learner import Learner as Learner
from .plan import Experiment as Experiment
from .status import run_status as run_status
from .sweep import run_sweep as run_sweep
