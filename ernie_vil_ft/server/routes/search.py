"""The routes of an index: searching it, listing it, and its thumbnails."""

# FastAPI reads the annotations at run time, so on Python 3.9 they need Optional.
from collections.abc import Mapping
from typing import Annotated, Literal, Optional

from fastapi import APIRouter, File, Form, Header, Response, UploadFile
from fastapi import Query as Parameter
from typing_extensions import TypedDict

from ernie_vil_ft.core.errors import InputError, problem
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.formats.index_file import Among, Entry
from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.formats.results.index import IndexEntry, SearchResult
from ernie_vil_ft.index.browsing import CatalogOutline, browse, outline_of
from ernie_vil_ft.index.previews import Previews
from ernie_vil_ft.index.reader import describe_entry, find_row
from ernie_vil_ft.jobs.search import Query, SearchOptions, search_once
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.server.limits import Rejection, require_short_texts, require_small_top
from ernie_vil_ft.server.responses import JsonResponse
from ernie_vil_ft.server.service import Service
from ernie_vil_ft.server.uploads import Uploads

ThumbnailSize = Literal["small", "large"]
THUMBNAIL_SIDES: dict[ThumbnailSize, int] = {"small": 360, "large": 1080}
_ABOUT_WHERE = "A filter on a catalog's column, such as price<=10. Repeat it for several."
_ABOUT_GROUP_BY = "A catalog's column, of whose values each gives one result."


class EntriesResponse(TypedDict):
    """Some rows of the index, and how many there are to list."""

    entries: list[IndexEntry]
    total: int


def search_routes(service: Service) -> APIRouter:
    """The routes that search the index."""
    router = APIRouter()

    def answer(
        query: Query, top: int, among: Optional[Among], where: list[str], group_by: Optional[str]
    ) -> JsonResponse:
        require_small_top(top, service.limits)
        require_short_texts(where, service.limits)
        options = SearchOptions(top=top, among=among, where=where, group_by=group_by, relative_paths=True)
        return JsonResponse(search_once(service.model, _index(service), query, options))

    @router.get("/search", response_model=SearchResult)
    def search(
        q: Annotated[Optional[str], Parameter(description="The text to search by.")] = None,
        like: Annotated[Optional[str], Parameter(description="In place of q: the key of an earlier result.")] = None,
        top: int = SearchOptions.top,
        among: Optional[Among] = None,
        where: Annotated[list[str], Parameter(description=_ABOUT_WHERE)] = [],  # noqa: B006  FastAPI copies it.
        group_by: Annotated[Optional[str], Parameter(description=_ABOUT_GROUP_BY)] = None,
    ) -> JsonResponse:
        """The best matches for a text, as `ernie-ft search --json` prints them."""
        if q is not None:
            require_short_texts([q], service.limits)
        if (q is None) == (like is None):
            fault = problem(
                "search-needs-one-query",
                "A search takes one of q and like.",
                fix="use /search?q=TEXT, or POST a file to /search.",
            )
            raise Rejection(400, [fault])
        return answer(Query(text=q, row=like), top, among, where, group_by)

    @router.post("/search", response_model=SearchResult)
    def search_by_file(
        file: Annotated[UploadFile, File(description="An image or a video.")],
        top: Annotated[Optional[int], Form()] = None,
        among: Annotated[Optional[Among], Form()] = None,
        where: Annotated[list[str], Form(description=_ABOUT_WHERE)] = [],  # noqa: B006
        group_by: Annotated[Optional[str], Form(description=_ABOUT_GROUP_BY)] = None,
        top_in_url: Annotated[int, Parameter(alias="top")] = SearchOptions.top,
        among_in_url: Annotated[Optional[Among], Parameter(alias="among")] = None,
        where_in_url: Annotated[list[str], Parameter(alias="where")] = [],  # noqa: B006
        group_by_in_url: Annotated[Optional[str], Parameter(alias="group_by")] = None,
    ) -> JsonResponse:
        """The best matches for a picture. The options may be in the form or in the URL."""
        if top is None:
            top = top_in_url
        with Uploads(service.limits) as uploads:
            query = Query(image=uploads.from_file(file))
            return answer(query, top, among or among_in_url, [*where, *where_in_url], group_by or group_by_in_url)

    return router


def entry_routes(service: Service, previews: Mapping[ThumbnailSize, Previews]) -> APIRouter:
    """The routes that show what the index holds. A client names a key or a row, and never a path."""
    router = APIRouter()

    @router.get("/entries", response_model=EntriesResponse)
    def entries(
        among: Among = "images",
        start: Annotated[int, Parameter(ge=0)] = 0,
        count: Annotated[int, Parameter(ge=1)] = 60,
        where: Annotated[list[str], Parameter(description=_ABOUT_WHERE)] = [],  # noqa: B006
        group_by: Annotated[Optional[str], Parameter(description=_ABOUT_GROUP_BY)] = None,
    ) -> JsonResponse:
        """Some of the index's images and videos, or of its texts, in their stored order."""
        require_small_top(count, service.limits)
        require_short_texts(where, service.limits)
        found, total = browse(_index(service), among, where, group_by, start, count)
        listed = [describe_entry(entry, relative=True) for entry in found]
        return JsonResponse(EntriesResponse(entries=listed, total=total))

    @router.get("/catalog", response_model=CatalogOutline)
    def catalog() -> JsonResponse:
        """Which columns name and price a product, and which are worth filtering by."""
        return JsonResponse(outline_of(_index(service)))

    @router.get("/entries/{row}", response_model=IndexEntry)
    def entry(row: str) -> JsonResponse:
        """One row of the index."""
        return JsonResponse(describe_entry(_entry(service, row), relative=True))

    @router.get("/thumbnails/{row}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def thumbnail(
        row: str,
        size: ThumbnailSize = "small",
        if_none_match: Annotated[Optional[str], Header(include_in_schema=False)] = None,
    ) -> Response:
        """A JPEG of a row's image or video, if its file is still what was indexed."""
        found = _entry(service, row)
        if found.is_text:
            raise _no_thumbnail(row, message("thumbnail-of-text", "a text, not a picture"))
        headers = {"ETag": f'"{found.digest}"'}
        if if_none_match == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        try:
            return Response(previews[size].thumbnail(found), media_type="image/jpeg", headers=headers)
        except UnreadableMedia as error:
            raise _no_thumbnail(row, error.reason) from error

    return router


def _index(service: Service) -> IndexTable:
    if service.index is None:
        fault = problem(
            "server-without-index",
            "This server has no index to search.",
            fix="make one with ernie-ft embed, and start the server with --index.",
        )
        raise Rejection(404, [fault])
    return service.index


def _entry(service: Service, row: str) -> Entry:
    try:
        return find_row(_index(service), row)[0]
    except InputError as error:
        raise Rejection(404, error.problems) from error


def _no_thumbnail(row: str, reason: Message) -> Rejection:
    fault = problem(
        "no-thumbnail",
        "Row {row} has no thumbnail: {reason}.",
        fix="if files have changed, run ernie-ft embed again.",
        row=row,
        reason=reason,
    )
    return Rejection(404, [fault])
