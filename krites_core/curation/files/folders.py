"""The files of a folder or a zip."""

import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

from krites_core.curation.files.limits import MAX_FILES, MAX_FOLDERS, MAX_UNZIPPED_BYTES, MEGABYTE
from krites_core.curation.files.table import FileFault, listing

# What tools keep beside a site's pages.
_NOT_CONTENT = ("__MACOSX", "node_modules", "_includes", "_layouts", "_site", "_partials")
_TOO_MANY = f"it is over the limit of {MAX_FILES:,} files; split it"
_TOO_DEEP = f"its folders are nested deeper than the limit of {MAX_FOLDERS}"


def files_in(folder: Path) -> list[Path]:
    """Every file below a folder, in order, but for hidden ones. None is outside the folder."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        if len(Path(parent).relative_to(folder).parts) > MAX_FOLDERS:
            raise FileFault(_TOO_DEEP)
        folders[:] = [each for each in folders if each[0] != "." and each not in _NOT_CONTENT]
        # Excel keeps a lock file named ~$ beside an open workbook.
        paths = [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
        for path in (*paths, *(Path(parent, each) for each in folders)):
            if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
                name = path.relative_to(folder).as_posix()
                raise FileFault(f"{listing([name])} is a link that leads out of it; copy it in")
        found += [path for path in paths if path.is_file()]
        if len(found) > MAX_FILES:
            raise FileFault(_TOO_MANY)
    return sorted(found)


def unzip(file: Path, stack: ExitStack) -> Path:
    """A folder of a zip's files, which lasts until `stack` closes. Limits are checked first."""
    root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="krites-")))
    name = file.name
    try:
        with zipfile.ZipFile(file) as archive:
            for member, parts in _checked(archive.infolist()):
                name, target = member.filename, root.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                # A member that inflates past its declared size is cut off there by zipfile.
                with archive.open(member) as packed, target.open("xb") as copy:
                    shutil.copyfileobj(packed, copy)
    except FileExistsError:
        raise FileFault(f"it holds {listing([name])} twice; zip the folder again") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise FileFault(
            f"{listing([name])} cannot be unzipped; zip the folder again, without a password"
        ) from error
    # Zipping a folder puts its name before every path.
    tops = [each for each in root.iterdir() if each.name[0] != "." and each.name != "__MACOSX"]
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else root


def _checked(members: list[zipfile.ZipInfo]) -> list[tuple[zipfile.ZipInfo, tuple[str, ...]]]:
    files = [each for each in members if not each.filename.endswith(("/", "\\"))]
    if len(files) > MAX_FILES:
        raise FileFault(_TOO_MANY)
    if (size := sum(each.file_size for each in files)) > MAX_UNZIPPED_BYTES:
        raise FileFault(
            f"it unzips to {size // MEGABYTE:,} MB, over the limit of"
            f" {MAX_UNZIPPED_BYTES // MEGABYTE} MB; leave out its images, or split it"
        )
    # Windows' rules know both kinds of slash, and drives.
    paths = [PureWindowsPath(each.filename) for each in files]
    for path in paths:
        if path.anchor or ".." in path.parts or not path.parts:
            raise FileFault(f"the path {listing([path.as_posix()])} leads out of it")
        if len(path.parts) > MAX_FOLDERS + 1:
            raise FileFault(_TOO_DEEP)
    return [(member, path.parts) for member, path in zip(files, paths, strict=True)]
