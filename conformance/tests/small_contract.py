"""A small contract with the shape of upstream's, and ways to change it."""

import copy
import json

import yaml

from adx_conformance.contract import openapi
from adx_conformance.contract.model import Contract
from adx_conformance.values import documents, pointers

TEXT = """\
openapi: 3.1.0
info: {title: Small API, version: 1.0.0, description: A contract for tests.}
security: [{bearer: []}, {key: []}]
paths:
  /direct/{id}/invoke:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    post:
      operationId: invoke
      description: Runs one action.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: '#/components/schemas/List'
                - $ref: '#/components/schemas/Exec'
      responses:
        200:
          description: The result.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: '#/components/schemas/Listing'
                  - $ref: '#/components/schemas/Exit'
        4XX: {$ref: '#/components/responses/Error'}
  /things:
    post:
      operationId: createThing
      parameters:
        - {name: X-Request-Id, in: header, schema: {type: string, maxLength: 128}}
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {name: {type: string, pattern: '^[a-z]+$'}}}
      responses:
        '200':
          description: An envelope.
          headers:
            ETag: {schema: {type: string}}
          content:
            application/json:
              schema:
                type: object
                properties:
                  data:
                    type: string
                    contentEncoding: base64
                    contentSchema: {$ref: '#/components/schemas/Tree'}
        4XX: {$ref: '#/components/responses/Error'}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    key: {type: apiKey, in: header, name: X-Auth}
  responses:
    Error:
      description: A refusal.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    List:
      type: object
      required: [action]
      x-adx-result-schema: '#/components/schemas/Listing'
      examples: [{action: file.list, args: {path: /an/example}}]
      properties:
        action: {type: string, const: file.list}
        args:
          type: object
          additionalProperties: false
          required: [path]
          properties:
            path: {type: string, minLength: 1}
            depth:
              type: integer
              description: Out of range values are clamped.
              maximum: 64
              default: 1
    Exec:
      type: object
      required: [action]
      x-adx-result-schema: '#/components/schemas/Exit'
      properties:
        action: {type: string, enum: [process.run, process.exec]}
        args: {type: object, properties: {cmd: {type: string}, mode: {enum: [fast, safe]}}}
    Listing:
      type: object
      required: [entries]
      properties:
        entries:
          type: array
          items: {type: object, properties: {permissions: {type: string}, size: {type: integer}}}
    Exit:
      type: object
      required: [exit_code]
      properties: {exit_code: {type: integer, format: int32}, state: {enum: [done, killed]}}
    Tree:
      type: object
      properties:
        label: {type: string}
        children: {type: array, items: {$ref: '#/components/schemas/Tree'}}
"""
DOCUMENT = json.loads(json.dumps(yaml.safe_load(TEXT)))
EMPTY = Contract(operations={})
GONE = object()


def build(document=TEXT, base=EMPTY):
    text = document if isinstance(document, str) else json.dumps(document, indent=1)
    return openapi.build([documents.parse(text.encode(), "api.yaml")], base)


def edited(edits):
    """The contract with the value at each pointer replaced, or GONE."""
    document = copy.deepcopy(DOCUMENT)
    for pointer, value in edits.items():
        *parents, key = pointers.split(pointer)
        parent = pointers.resolve(document, pointers.join(parents))
        key = int(key) if isinstance(parent, list) else key
        if value is GONE:
            del parent[key]
        elif key == len(parent):
            parent.append(value)
        else:
            parent[key] = value
    return document


def line_of(words, text=TEXT):
    return text[: text.index(words)].count("\n") + 1
