from .fitting.procedure import Fit as Fit
from .fitting.procedure import fit as fit
from .linking.parameters import Linking as Linking
from .linking.parameters import load_linking as load_linking
from .planning.analysis import Power as Power
from .planning.analysis import power as power
from .prediction.inference import predict as predict
from .prediction.report import Prediction as Prediction
