"""Building the model from OpenAPI documents."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from adx_conformance.contract.discriminators import TAG
from adx_conformance.contract.model import JSON, Body, Contract, Notes, Operation, Parameter, Response, Schema
from adx_conformance.contract.schemas import RESULT, Normaliser
from adx_conformance.contract.source import Beside, Members, Node, Source, canonical, file_name
from adx_conformance.values.documents import Document

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
DEFAULT_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form"}
_FLAGS = ("deprecated", "allowEmptyValue", "allowReserved")
_UPSTREAM_FILES = ("data-plane", "environment")


def build(documents: Sequence[Document], base: Contract, beside: Beside = lambda *_: None) -> Contract:
    """An action that shares a name with one of `base` takes its id, so a new alias renames nothing."""
    reader = _Reader(Source(documents, beside), base)
    roots = [Node(document, document.value) for document in documents]
    specifications = [root for root in roots if isinstance(root.value, dict) and "openapi" in root.value]
    operations: dict[str, Operation] = {}
    seen: dict[str, Node] = {}
    for root in specifications:
        for node, operation in reader.operations(root):
            route = [] if operation.actions else [f"{operation.method} {operation.path}"]
            for name in {operation.id, *operation.actions, *route}:
                if name in seen:
                    file, line = seen[name].place
                    raise node.error(f"{name!r} is defined twice; the first is at {file}:{line}")
                seen[name] = node
            operations[operation.id] = operation
    for root in specifications:
        # Only a file of shared components, or of webhooks, goes without.
        if root.document.name not in reader.source.referenced or not operations:
            root["webhooks" if operations and "webhooks" in root.value else "paths"].expect(dict)
    for root in roots:
        # A folder may hold other files, but none that looks like part of the contract is passed over.
        name = root.document.name
        expected = PurePosixPath(file_name(name)).stem in _UPSTREAM_FILES or not specifications
        expected = expected or (isinstance(root.value, dict) and "paths" in root.value)
        if expected and root not in specifications and name not in reader.source.referenced:
            raise root.error("not an OpenAPI 3 document: it has no `openapi` key")
    return Contract(operations=dict(sorted(operations.items())), origins=reader.source.origins)


class _Reader:
    def __init__(self, source: Source, base: Contract) -> None:
        self.source = source
        self.normaliser = Normaliser(self.source)
        self.places = self.source.origins.places
        self.base = base
        self.alike: set[str] = set()

    def operations(self, root: Node) -> Iterator[tuple[Node, Operation]]:
        if not str(root["openapi"].value).startswith("3."):
            raise root["openapi"].error("only OpenAPI 3 is supported")
        self.normaliser.is_30 = str(root["openapi"].value).startswith("3.0")
        document = self.document_notes(root)
        for path, item_node in root["paths"].members().items():
            if path.startswith("x-"):
                document[path] = self.source.scrubbed(item_node)
                continue
            if not path.startswith("/"):
                raise item_node.error(f"the path {path!r} must start with a slash")
            item = self.source.resolve(item_node)
            for method in filter(item.__contains__, METHODS):
                members = self.source.resolve(item[method])
                endpoint = Operation(
                    id=members["operationId"].expect(str, f"{method.upper()} {path}"),
                    method=method.upper(),
                    path=path,
                    parameters=self.parameters([*item["parameters"], *members["parameters"]]),
                    body=self.body(members["requestBody"]) if "requestBody" in members else None,
                    responses=self.responses(members["responses"]),
                    security=self.security(root, members.get("security") or root["security"]),
                    notes=self.operation_notes(root, item, members),
                    document=document,
                )
                yield from self.actions(endpoint, members) or [(item[method], endpoint)]

    def document_notes(self, root: Node) -> Notes:
        notes = self.source.notes(Members(root, root.members()), ("paths", "components", "security", "tags"))
        if tags := {tag["name"].expect(str): self.source.scrubbed(tag) for tag in root["tags"]}:
            notes["tags"] = {tag.pop("name"): tag for _, tag in sorted(tags.items())}
        if isinstance(notes.get("servers"), list):
            notes["servers"].sort(key=canonical)
        schemes = self.schemes(root, root["components"]["securitySchemes"].members())
        self.alike = {credential for credential, alike in schemes.items() if len(alike) > 1}
        if schemes:
            notes["securitySchemes"] = {credential: alike[-1] for credential, alike in schemes.items()}
        return notes

    def schemes(self, root: Node, names: Iterable[str]) -> dict[str, list[Notes]]:
        """What these security schemes say beyond how their credential travels."""
        schemes: dict[str, list[Notes]] = {}
        for name in sorted(names):
            scheme = self.source.resolve(root["components"]["securitySchemes"][name])
            if more := self.source.notes(scheme, ("type", "scheme", "in", "name")):
                schemes.setdefault(_credential(scheme), []).append(more)
        return schemes

    def operation_notes(self, root: Node, item: Members, members: Members) -> Notes:
        known = ("operationId", "parameters", "requestBody", "responses", "security", "tags")
        notes = self.flagged_notes(members, known)
        self.places(notes).setdefault("security", root["security"].place)
        if tags := {tag.expect(str) for tag in members["tags"]}:
            notes["tags"] = sorted(tags)
        # Where several schemes travel alike, as all of OAuth's do, it matters which ones an operation takes.
        used = {name for way in members.get("security") or root["security"] for name in way.members()}
        if schemes := {key: each for key, each in self.schemes(root, used).items() if key in self.alike}:
            notes["securitySchemes"] = schemes
        if shared := self.source.notes(item, (*METHODS, "parameters")):
            notes["pathItem"] = shared
        return notes

    def flagged_notes(self, members: Members, known: Sequence[str]) -> Notes:
        """Notes without the flags that are off, which is their default."""
        return self.source.notes(members, [*known, *(key for key in _FLAGS if members[key].value is False)])

    def security(self, root: Node, requirements: Node) -> tuple[str, ...]:
        """Name each credential by how it travels, so that renaming a scheme changes nothing."""
        ways = set()
        for requirement in requirements:
            needs = []
            for name, scopes in requirement.members().items():
                scheme = root["components"]["securitySchemes"][name]
                if scheme.value is None:
                    raise scopes.error(f"the security scheme {name!r} is not defined")
                credential = _credential(self.source.resolve(scheme))
                needs.append(" ".join([credential, *sorted(scope.expect(str) for scope in scopes)]))
            ways.add(" and ".join(sorted(needs)) or "none")
        return tuple(sorted(ways or {"none"}))

    def parameters(self, nodes: list[Node]) -> tuple[Parameter, ...]:
        parameters = {}
        for node in nodes:
            members = self.source.resolve(node)
            name, location = members["name"].expect(str), members["in"].expect(str)
            if location not in DEFAULT_STYLES:
                raise members["in"].error(f"`in` must be one of {', '.join(DEFAULT_STYLES)}")
            schema, notes = self.value(members, DEFAULT_STYLES[location], ("name", "in"))
            required = members["required"].expect(bool, location == "path")
            parameter = Parameter(name=name, location=location, required=required, schema=schema, notes=notes)
            parameters[parameter.key] = parameter
        return tuple(parameter for _, parameter in sorted(parameters.items()))

    def value(self, members: Members, style: str, known: Sequence[str] = ()) -> tuple[Schema, Notes]:
        """The schema and notes of a parameter or a header."""
        defaults = {"style": style, "explode": members["style"].expect(str, style) == "form"}
        unsaid = [key for key, default in defaults.items() if members[key].value == default]
        notes = self.flagged_notes(members, [*known, *unsaid, "required", "schema", "content"])
        for name, schema in self.content(members["content"], notes).items():
            notes["mediaType"] = name
            return schema, notes
        return self.normaliser.schema(members["schema"]), notes

    def content(self, node: Node, notes: Notes) -> dict[str, Schema]:
        content = {}
        for written, media_node in node.members().items():
            name = media_type(written)
            media = self.source.resolve(media_node)
            content[name] = self.normaliser.schema(media["schema"])
            self.places(notes)[name] = media_node.place
            if more := self.source.notes(media, ("schema",)):
                notes[name] = more
        return content

    def body(self, node: Node) -> Body:
        members = self.source.resolve(node)
        notes = self.source.notes(members, ("required", "content"))
        members["content"].expect(dict)
        content = self.content(members["content"], notes)
        return Body(required=members["required"].expect(bool, False), content=content, notes=notes)

    def responses(self, node: Node) -> dict[str, Response]:
        responses = {}
        for key, member in node.members().items():
            if re.fullmatch(r"[1-5]([0-9]{2}|[xX]{2})|default", key):
                response = responses[key.replace("x", "X")] = self.response(member)
                self.places(response.notes)["status"] = member.place
            elif not key.startswith("x-"):
                raise member.error(f"{key!r} is not a status")
        return responses

    def response(self, node: Node) -> Response:
        members = self.source.resolve(node)
        notes = self.source.notes(members, ("content", "headers"))
        headers, required = {}, []
        for name, header_node in members["headers"].members().items():
            header = self.source.resolve(header_node)
            headers[name], more = self.value(header, "simple")
            self.places(notes)[name.lower()] = header_node.place
            if more:
                notes[f"header {name.lower()}"] = more
            if header["required"].expect(bool, False):
                required.append(name)
        content = self.content(members["content"], notes)
        return Response(content=content, headers=headers, required_headers=tuple(required), notes=notes)

    def actions(self, endpoint: Operation, members: Members) -> list[tuple[Node, Operation]]:
        """Split an invoke endpoint into its actions. Any other endpoint has none."""
        if endpoint.body is None or endpoint.request is None or endpoint.result is None:
            return []
        media_types = self.source.resolve(members["requestBody"])["content"].members()
        media = next(node for name, node in media_types.items() if media_type(name) == JSON)
        variants = [(node, self.normaliser.schema(node)) for node in self.variants(media["schema"])]
        if not (endpoint.path.endswith("/invoke") or any(RESULT in request for _, request in variants)):
            return []
        actions = []
        taken: set[str] = set()
        # Where an action was split in two, the half with the main name keeps the id.
        claimed = {name for _, request in variants for name in _action_names(request)}
        for node, request in variants:
            if not (names := _action_names(request)):
                raise node.error("this variant of invoke has no `action` with an enum of names")
            pairing = self.source.resolve(node)
            result = endpoint.result
            if request.pop(RESULT, None) and RESULT in pairing:
                result = self.normaliser.schema(self.source.follow(pairing[RESULT]))
                self.places(request)[RESULT] = pairing[RESULT].place
            known = (found.id for found in map(self.base.find, names) if found and found.actions)
            free = [name for name in known if name in names or not (name in claimed or name in taken)]
            name = free[0] if free else self.first_name(pairing, names)
            taken.add(name)
            actions.append((node, endpoint.as_action(name, names, request, result)))
        # The two unions are split up, and whatever else they say goes into the notes that all actions share.
        endpoint.notes["operationId"] = endpoint.id
        endpoint.body.notes["union"] = self.rest_of_union(endpoint.request, None)
        results = {action.id: action.result for _, action in actions}
        endpoint.responses["200"].notes["union"] = self.rest_of_union(endpoint.result, results)
        return actions

    def variants(self, node: Node) -> list[Node]:
        members = self.source.resolve(node)
        union = members.get("oneOf") or members.get("anyOf")
        return list(union) if union and "properties" not in members else [node]

    def first_name(self, variant: Members, names: list[str]) -> str:
        """The name that the file gives first, as the canonical enum is sorted."""
        action = variant["properties"]["action"]
        written = self.source.resolve(action)["enum"].expect(list, []) if action.value else []
        return next((name for name in written if name in names), names[0])

    def rest_of_union(self, union: Schema, results: dict[str, Any] | None) -> Notes:
        keyword = next((keyword for keyword in ("oneOf", "anyOf") if keyword in union), None)
        if keyword is None:
            return {}
        usual = "oneOf" if results is None else "anyOf"
        rest = self.normaliser.joined(union, {} if keyword == usual else {"kind": keyword})
        branches = [each and {key: each[key] for key in each if key != TAG} for each in rest.pop(keyword)]
        rest.pop("$defs", None)
        if results is not None:
            listed, paired = set(map(canonical, branches)), set(map(canonical, results.values()))
            if unlisted := [name for name, result in results.items() if canonical(result) not in listed]:
                rest["unlisted"] = sorted(unlisted)
            if unpaired := [branch for branch in branches if canonical(branch) not in paired]:
                rest["unpaired"] = unpaired
        return rest


def media_type(written: str) -> str:
    """In one spelling. UTF-8 is what JSON is and what text is taken to be, so naming it says nothing."""
    kind, *parameters = written.lower().replace(" ", "").replace('"', "").split(";")
    return ";".join([kind, *sorted(set(parameters) - {"", "charset=utf-8", "charset=utf8"})])


def _credential(scheme: Members) -> str:
    words = [scheme["type"].expect(str), *(scheme[key].expect(str, "") for key in ("scheme", "in", "name"))]
    text = " ".join(filter(None, words))
    return text if scheme["in"].value in ("query", "cookie") else text.lower()


def _action_names(request: Schema) -> list[str]:
    for part in (request, *request.get("allOf", ())):
        action = part and part.get("properties", {}).get("action")
        if action and "enum" in action:
            return [name for name in action["enum"] if isinstance(name, str)]
    return []
