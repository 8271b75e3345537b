"""The default paths, names and sizes that several commands share."""

DEFAULT_DATA_ROOT = "./data"
DEFAULT_DATASET = "./data/arrow"
DEFAULT_OUTPUT = "./output"
DEFAULT_INDEX = "./index"
DEFAULT_BLEND = "./blended"
DEFAULT_UPDATE = "./updated"
DEFAULT_EXPORT = "./export"
DEFAULT_AUDIT = "./audit"

DEFAULT_MODEL = "PaddlePaddle/ernie_vil-2.0-base-zh"
# The name of a small random model, for trying the tool.
TINY = "tiny"

DEFAULT_FRAMES = 8
