"""Reads posted forms, within limits, and into memory alone."""

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

LARGEST_UPLOAD = 25_000_000
MOST_FILES = 10
TOO_LARGE = f"An upload is at most {LARGEST_UPLOAD // 10**6} MB in {MOST_FILES} files; half a minute of talk is plenty."
_LARGEST_FORM = 65_536


class _InMemory(MultiPartParser):
    spool_max_size = LARGEST_UPLOAD + _LARGEST_FORM  # Starlette moves a file to the disk above this


async def read_form(request: Request, takes_files: bool) -> FormData:
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or "Transfer-Encoding" in request.headers:
        raise HTTPException(411, "That request does not say how long it is; use the console's own forms.")
    if int(length) > _LARGEST_FORM + LARGEST_UPLOAD * takes_files:
        raise HTTPException(413, TOO_LARGE if takes_files else "That form is far too long; shorten it.")
    try:
        if takes_files and request.headers.get("Content-Type", "").startswith("multipart/"):
            return await _InMemory(request.headers, request.stream(), max_files=MOST_FILES).parse()
        return await FormParser(request.headers, request.stream()).parse()
    except (MultiPartException, ClientDisconnect) as error:
        raise HTTPException(400, f"The form did not arrive whole, or has over {MOST_FILES} files.") from error


def text_of(form: FormData, key: str) -> str:
    return value.strip() if isinstance(value := form.get(key), str) else ""


def texts_of(form: FormData, key: str) -> list[str]:
    return [value for value in form.getlist(key) if isinstance(value, str)]
