from .caption.inference import Listener as Listener
from .caption.inference import load as load
from .config import Config as Config
from .page import Page as Page
from .report import report as report
from .train import train as train
