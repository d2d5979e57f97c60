"""A service's routes."""

from functools import partial
from typing import Any, Literal, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from banditlab.agents import AGENTS
from banditlab.data.reading.records import parse_json
from banditlab.errors import StoreUnavailable, UnknownDecision, UsageError, unknown
from banditlab.serving.contexts import MOST_BYTES
from banditlab.serving.gatekeeper import Gatekeeper
from banditlab.serving.metrics import Metrics
from banditlab.serving.page import render_status
from banditlab.serving.service import Service, require_working
from banditlab.version import __version__


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class DecideBody(_Body):
    context: dict[str, Any] = Field(description="Numbers, categories, lists and nested objects.")
    id: str | int | None = Field(None, description="The same id always gets the same answer.")
    available: list[str | int] | None = Field(None, description="The arms that may be chosen.")
    unit: str | int | None = Field(None, description="Whom it is for, such as a user.")
    record: bool = Field(True, description="With false it only asks, and nothing is stored.")
    candidates: dict[str, dict[str, Any]] | None = Field(None, description="Each id's features.")
    top: int | None = Field(None, description="Rank so many.")


class DecideManyBody(_Body):
    contexts: list[dict[str, Any]]
    ids: list[str | int | None] | None = None
    available: list[Any] | None = Field(None, description="For all the rows, or a list for each.")
    units: list[str | int | None] | None = None
    record: bool = True
    candidates: Any = Field(None, description="For all the rows, or a list with those of each.")
    top: int | None = None


class CorrectBody(_Body):
    id: str | int
    reward: float
    arm: str | int | None = Field(None, description="Of a ranking, the one that earned it.")
    outcomes: dict[str, float] | None = Field(None, description="Other results, such as a cost.")


class RewardBody(CorrectBody):
    event: str | int | None = Field(
        None, description="A retry has the same event, and counts once."
    )


class RewardManyBody(_Body):
    ids: list[str | int]
    rewards: list[float]
    events: list[str | int | None] | None = None
    arms: list[str | int | None] | None = None
    outcomes: list[dict[str, float] | None] | None = None


class VoidBody(_Body):
    start: float | str = Field(description="Seconds since 1970, or an ISO time.")
    end: float | str


class EraseBody(_Body):
    unit: str | int | list[str | int] | None = None
    ids: list[str | int] | None = None


class AgentBody(_Body):
    agent: str = Field(description="A built-in agent's SPEC.")


class ArmBody(_Body):
    name: str | int


class Decided(BaseModel):
    id: str
    arm: str
    propensity: float
    arms: list[str] | None = Field(None, description="With top: best first.")
    propensities: list[float] | None = Field(None, description="With top: for each place.")


class DecidedMany(BaseModel):
    decisions: list[Decided]


class Rewarded(BaseModel):
    outcome: Literal["accepted", "repeated", "late"]


class RewardedMany(BaseModel):
    results: list[Rewarded]


class Counted(BaseModel):
    decisions: int


class Arms(BaseModel):
    arms: list[str]


class Refusal(BaseModel):
    detail: str


_Kind = TypeVar("_Kind", bound=_Body)
_STATUSES = {UsageError: 422, UnknownDecision: 404, StoreUnavailable: 503, ClientDisconnect: 400}
_REFUSALS: Any = {
    "4XX": {"model": Refusal, "description": "Nothing was changed. The detail names the field."},
    503: {"model": Refusal, "description": "The store cannot be used just now. Try again."},
}


def build_app(service: Service, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages would fetch scripts from the internet.
    app = FastAPI(
        title="banditlab", version=__version__, docs_url=None, redoc_url=None, responses=_REFUSALS
    )
    metrics = Metrics(service)
    app.add_middleware(Gatekeeper, token=token, timed=metrics.requests.labels)
    for error, code in _STATUSES.items():
        app.add_exception_handler(error, partial(_refuse, code))

    @app.post("/decide", response_model=Decided, openapi_extra=_documenting(DecideBody))
    async def decide(request: Request) -> Response:
        """Choose an arm. The decision is stored before it is given."""
        body: Any = await _read(request, DecideBody)
        made = await run_in_threadpool(service.decide, **vars(body))
        return JSONResponse(_answer(made))

    @app.post(
        "/decide_many", response_model=DecidedMany, openapi_extra=_documenting(DecideManyBody)
    )
    async def decide_many(request: Request) -> Response:
        """Choose for many rows. All are stored, or none."""
        made = await run_in_threadpool(
            service.decide_many, **vars(await _read(request, DecideManyBody))
        )
        return JSONResponse({"decisions": list(map(_answer, made))})

    @app.post("/reward", response_model=Rewarded, openapi_extra=_documenting(RewardBody))
    async def reward(request: Request) -> Response:
        """Add a reward to a decision's total. An unknown id gets 404."""
        body: Any = await _read(request, RewardBody)
        outcome = await run_in_threadpool(service.reward, **vars(body))
        return JSONResponse({"outcome": outcome})

    @app.post(
        "/reward_many", response_model=RewardedMany, openapi_extra=_documenting(RewardManyBody)
    )
    async def reward_many(request: Request) -> Response:
        """Add many rewards. All are stored, or none."""
        found = await run_in_threadpool(
            service.reward_many, **vars(await _read(request, RewardManyBody))
        )
        return JSONResponse({"results": [{"outcome": outcome} for outcome in found]})

    @app.get("/arms")
    def arms() -> Arms:
        """The arms in use."""
        return Arms(arms=service.arms)

    @app.post("/arms", openapi_extra=_documenting(ArmBody))
    async def add_arm(request: Request) -> Arms:
        """Add an arm, or bring back a retired one."""
        body: Any = await _read(request, ArmBody)
        await run_in_threadpool(service.add_arm, body.name)
        return arms()

    @app.delete("/arms/{name:path}")
    def retire_arm(name: str) -> Arms:
        """Stop choosing an arm."""
        service.retire_arm(name)
        return arms()

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    def health() -> dict[str, str]:
        """200 if it can decide. It needs no token, so it gives no detail."""
        try:
            require_working(service)
        except StoreUnavailable:
            raise StoreUnavailable("the store cannot be used") from None
        return {"status": "ok"}

    @app.get("/status")
    def status() -> dict[str, Any]:
        """Counts, each arm's share, the lift and any trouble."""
        return service.status()

    @app.get("/", response_class=HTMLResponse)
    def page() -> str:
        """The status as a page."""
        return render_status(service)

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        """For Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    _add_repairs(app, service)
    return app


def _add_repairs(app: FastAPI, service: Service) -> None:
    @app.post("/correct", openapi_extra=_documenting(CorrectBody))
    async def correct(request: Request) -> Counted:
        """Set a decision's total reward."""
        await run_in_threadpool(service.correct, **vars(await _read(request, CorrectBody)))
        return Counted(decisions=1)

    @app.post("/void", openapi_extra=_documenting(VoidBody))
    async def void(request: Request) -> Counted:
        """Leave a period's decisions out of learning and of the log."""
        body = await _read(request, VoidBody)
        return Counted(decisions=await run_in_threadpool(service.void, **vars(body)))

    @app.post("/erase", openapi_extra=_documenting(EraseBody))
    async def erase(request: Request) -> Counted:
        """Remove some units' decisions, or those with these ids."""
        body = await _read(request, EraseBody)
        return Counted(decisions=await run_in_threadpool(service.erase, **vars(body)))

    @app.post("/agent", status_code=202, openapi_extra=_documenting(AgentBody))
    async def replace_agent(request: Request) -> dict[str, str]:
        """Go over to another agent, once it has learned the store."""
        spec = (await _read(request, AgentBody)).agent
        if (name := spec.partition(",")[0].strip()) not in AGENTS:  # a caller may name no file
            raise UsageError(unknown("agent", name[:80], AGENTS))
        await run_in_threadpool(service.replace_agent, spec)
        return {"status": "relearning"}

    @app.delete("/agent", status_code=202)
    def roll_back() -> dict[str, str]:
        """Undo the latest change of agent."""
        service.roll_back()
        return {"status": "relearning"}

    @app.post("/flush")
    def flush() -> dict[str, str]:
        """Answer once the agent has learned every closed decision, and every change to them."""
        service.flush()
        return {"status": "ok"}


async def _read(request: Request, kind: type[_Kind]) -> _Kind:
    """FastAPI's own reading has no limit on the size, and repeats a bad body in its answer."""
    data, declared = bytearray(), int(request.headers.get("content-length", 0))
    if declared <= MOST_BYTES:
        async for part in request.stream():
            data += part
            if len(data) > MOST_BYTES:
                break
    if max(declared, len(data)) > MOST_BYTES:
        raise HTTPException(413, f"the body may be {MOST_BYTES:,} bytes at most")
    try:
        return kind.model_validate(parse_json(bytes(data)))
    except UsageError as error:
        raise UsageError(f"the body: {error}") from None
    except ValidationError as error:
        found = (
            (str(x["loc"][0])[:80] if x["loc"] else "the body", x["msg"]) for x in error.errors()
        )
        faults = [f"{field}: {message}" for field, message in dict(reversed(list(found))).items()]
        raise UsageError("; ".join(faults[-5:])) from None


def _answer(made: Any) -> dict[str, Any]:
    return {"id": made.id, "arm": made.arm, "propensity": made.propensity} | made._asdict()


def _documenting(kind: type[_Body]) -> dict[str, Any]:
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def _refuse(status: int, request: Request, error: Exception) -> Response:
    detail = str(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": detail}, status, {"Retry-After": "1"} if status == 503 else None)
