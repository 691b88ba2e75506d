from .annotations import Box as Box
from .annotations import Image as Image
from .annotations import Instances as Instances
from .annotations import read_captions as read_captions
from .annotations import read_instances as read_instances
from .source import checksum as checksum
from .words import Vocabulary as Vocabulary
from .words import tokenise as tokenise
