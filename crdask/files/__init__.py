"""Files, local or on S3, for the readers and the store alike."""

from crdask.files.folder import Folder, open_folder

__all__ = ["Folder", "open_folder"]
