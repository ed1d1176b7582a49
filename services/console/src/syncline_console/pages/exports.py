"""The workspace, or a task with all that it needs, as a project in a ZIP file."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi import APIRouter, Response

from syncline_console import yaml_text
from syncline_console.apis import Json, Refused
from syncline_console.visit import Visit, Visiting

router = APIRouter()


@router.get("/export")
async def export(visit: Visit, task: str = "") -> Response:
    return await download(visit, task or visit.me.workspace, {"tasks": [task]} if task else {})


async def download(visit: Visiting, name: str, selection: Json) -> Response:
    """The API refuses a name that is no id, before it gets into the header."""
    exported = await visit.api.post("/v1/export", selection)
    if exported["warnings"]:
        raise Refused(409, f"The export would not be whole. {' '.join(exported['warnings'])}")
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:
        for file, text in yaml_text.project_files(exported).items():
            archive.writestr(file, text)
    saved_as = {"Content-Disposition": f'attachment; filename="{name}.zip"'}
    return Response(content.getvalue(), media_type="application/zip", headers=saved_as)
