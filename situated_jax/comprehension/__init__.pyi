from .config import Config as Config
from .gates import MODELS as MODELS
from .listening import Listener as Listener
from .listening import load as load
from .reporting import report as report
from .training import train as train
from .world import World as World
from .world_file import load_world as load_world
