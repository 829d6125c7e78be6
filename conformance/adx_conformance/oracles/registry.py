"""The oracles of a run, in the order in which they judge."""

from adx_conformance.oracles.contract import Delivery, Invariants, Schemas
from adx_conformance.oracles.envelope import Envelope
from adx_conformance.oracles.expectations import Written
from adx_conformance.oracles.hex_case import HexCase
from adx_conformance.oracles.model.world import Model
from adx_conformance.oracles.oracle import Oracle
from adx_conformance.oracles.pages import Pages
from adx_conformance.oracles.peer import Peer, Recording
from adx_conformance.oracles.request_ids import RequestIds

ORACLES: tuple[type[Oracle], ...] = (
    Delivery,
    RequestIds,
    Schemas,
    Envelope,
    Invariants,
    Pages,
    Written,
    Model,
    Peer,
    Recording,
    HexCase,
)
