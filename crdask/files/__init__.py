"""Files, local or on S3, for the readers and the store alike."""

from crdask.files.folder import Folder
from crdask.files.locations import locate, open_folder

__all__ = ["Folder", "locate", "open_folder"]
