"""The largest inputs that are accepted."""

MAX_SEGMENTATION_CLASSES = 10_000  # the confusion matrix is then 800 MB
MAX_GROUPS = 1_000
MAX_PER_IMAGE_PIXELS = (1 << 31) - 1  # each image's counts are int32
MAX_BOX_CLASSES = 100_000  # the precision-recall curves are then 800 MB
MAX_LABEL_VALUE = 1 << 24  # either sign, for map keys and ignored values; holds any packed RGB colour
MAX_BOX_LABEL = 1 << 31
MAX_BOXES_PER_IMAGE = 100_000
MAX_OVERLAPPING_PAIRS = 50_000_000  # in a diagnosis, or of masks or rotated boxes
MAX_IOU_THRESHOLDS = 64
MAX_MASK_PIXELS = 1_000_000_000  # in one file
MAX_MASK_SIDE = 1 << 20  # of an RLE, or of the image that a polygon is drawn on. MAX_MASK_PIXELS holds too
MAX_POLYGON_POINTS = 100_000  # in one mask
MAX_POLYGON_COORDINATE = 10_000_000  # either sign
MAX_POLYGON_COLUMNS = 10_000_000  # passed by all the edges on one side of an image
MAX_TEXT_BYTES = 64 << 20  # a label, list or XML file
MAX_JSON_BYTES = 2 << 30
MAX_CLASS_FILE_BYTES = 4 << 20
