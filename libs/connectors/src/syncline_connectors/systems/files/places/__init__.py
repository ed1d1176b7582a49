"""The places that hold a channel's files. Each driver is imported only when it is needed."""

from syncline_connectors.kit.extras import require_extra
from syncline_connectors.systems.files.places.place import Place
from syncline_connectors.systems.files.settings import FilesSettings


def place_for(settings: FilesSettings) -> Place:
    match settings.scheme:
        case "s3":
            require_extra("aws", "botocore")
            from syncline_connectors.systems.files.places.s3 import Bucket

            return Bucket(settings)
        case "gdrive":
            from syncline_connectors.systems.files.places.drive import Drive

            return Drive(settings)
        case "sftp":
            from syncline_connectors.systems.files.places.sftp import SftpFolder

            return SftpFolder(settings)
        case "ftp" | "ftps":
            from syncline_connectors.systems.files.places.ftp import FtpFolder

            return FtpFolder(settings)
        case "http" | "https":
            from syncline_connectors.systems.files.places.web import Website

            return Website(settings)
        case "imap" | "imaps":
            from syncline_connectors.systems.files.places.mailbox import Mailbox

            return Mailbox(settings)
    from syncline_connectors.systems.files.places.local import LocalFolder

    return LocalFolder(settings)
