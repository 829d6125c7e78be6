"""Which network policies hold. An environment has this machine's network or none; nothing filters."""

from typing import Literal

from adx_shim.http.schemas import NetworkPolicy

# What a backend gives an environment: only its own loopback, this machine's network, or a network
# that the shim cannot take away.
Network = Literal["none", "host", "unconfined"]


def blocks(policy: NetworkPolicy) -> bool:
    """Whether the policy lets no connection out."""
    traffic = policy.traffic
    return policy.block_network or bool(traffic and traffic.egress_default_action == "deny")


def obstacle(policy: NetworkPolicy, network: Network) -> str | None:
    """Why the policy cannot hold and what to do, or None if it holds."""
    traffic, dns = policy.traffic or None, policy.dns or None
    rules, names = traffic.rules if traffic else [], dns.rules if dns else []
    if (traffic and traffic.ingress_default_action == "deny") or any(
        rule.action == "deny" and rule.direction != "egress" for rule in rules
    ):
        return "the shim does not filter incoming traffic; declare only the ports that may be reached"
    if blocks(policy) and network == "unconfined":
        return "only bubblewrap can take the network away; run the shim embedded, with --isolation bubblewrap"

    allowed = [rule for rule in rules if rule.direction != "ingress" and rule.action == "allow"]
    if blocks(policy) or network == "none":
        # With no way out, every denial holds and no exception to one can.
        if allowed or any(name.action == "allow" for name in names):
            return (
                "the shim cannot let only some traffic out; use blockNetwork, and the tunnel for one server"
            )
        return None
    denies_names = policy.dns_blacklist or (dns and dns.default_action == "deny")
    if denies_names or any(rule.action == "deny" for rule in rules) or any(n.action == "deny" for n in names):
        return "the shim does not filter by address or name; use blockNetwork, and the tunnel for one server"
    return None
