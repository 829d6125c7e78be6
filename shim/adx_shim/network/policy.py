"""Which network fields can be applied. An environment has this machine's network or none; nothing filters."""

from adx_shim.engine.backends import Reach
from adx_shim.http.schemas import NetworkPolicy
from adx_shim.network.addresses import LOWEST_PROXY_PORT
from adx_shim.spec import Spec

TOPICS = ("ports", "tunnel", "network")
_USE_BLOCK = "use blockNetwork, with the tunnel for the one server that must be reached"


def why_not(topic: str, spec: Spec, policy: NetworkPolicy, network: Reach) -> str | None:
    """None if a create's field under one of `TOPICS` takes effect, or else the cause and its remedy."""
    if topic == "ports" and any(port.protocol == "udp" for port in spec.ports):
        return "a port is reached over HTTP, which cannot carry UDP; declare TCP ports only"
    if topic == "tunnel" and spec.tunnel and spec.tunnel.proxy_port < LOWEST_PROXY_PORT:
        return f"ports below {LOWEST_PROXY_PORT} need privileges; choose a higher proxyPort"
    return obstacle(policy, network) if topic == "network" else None


def denies(policy: NetworkPolicy) -> bool:
    """Whether the policy forbids anything. One that does, and meets no obstacle, holds by a block."""
    return _denies_traffic(policy) or _denies_names(policy) or _denies_entry(policy)


def obstacle(policy: NetworkPolicy, network: Reach) -> str | None:
    rules, dns = policy.traffic.rules if policy.traffic else [], policy.dns
    if _denies_entry(policy):
        return "the shim does not filter incoming traffic; declare only the ports that may be reached"
    if not denies(policy):
        return None
    if network in ("sandbox", "unconfined"):
        return "only bubblewrap can take the network away; run the shim embedded, with --isolation bubblewrap"
    # With no way out, every denial holds, and no exception to one can.
    spares_traffic = any(rule.action == "allow" and rule.direction != "ingress" for rule in rules)
    spares_names = dns and any(rule.action == "allow" for rule in dns.rules)
    if spares_traffic or spares_names:
        return f"the shim cannot let only some traffic out; {_USE_BLOCK}"
    if network == "host" and not _denies_all(policy):
        return f"the shim does not filter by address or name; {_USE_BLOCK}"
    return None


def _denies_entry(policy: NetworkPolicy) -> bool:
    if not (traffic := policy.traffic):
        return False
    inward = [rule.action for rule in traffic.rules if rule.direction != "egress"]
    return "deny" in (traffic.ingress_default_action, *inward)


def _denies_all(policy: NetworkPolicy) -> bool:
    return policy.block_network or bool(policy.traffic and policy.traffic.egress_default_action == "deny")


def _denies_traffic(policy: NetworkPolicy) -> bool:
    rules = policy.traffic.rules if policy.traffic else []
    return _denies_all(policy) or any(rule.action == "deny" for rule in rules)


def _denies_names(policy: NetworkPolicy) -> bool:
    actions = [policy.dns.default_action, *(rule.action for rule in policy.dns.rules)] if policy.dns else []
    return bool(policy.dns_blacklist) or "deny" in actions
