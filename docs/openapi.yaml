openapi: 3.1.0
info:
  title: Tranche audit API
  version: "1"
  description: >-
    The daemon's audit trail. To get a ticket, and the daemon's address, create an AccessTicket
    (tranche.dev/v1alpha1) with dryRun=All. Responses may gain fields.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
security: [{ ticket: [] }]
paths:
  /api/v1/events:
    get:
      operationId: listEvents
      summary: Events of the kinds that the user may get in all namespaces
      parameters: &filters
        - { $ref: "#/components/parameters/since" }
        - { $ref: "#/components/parameters/until" }
        - { $ref: "#/components/parameters/type" }
        - { $ref: "#/components/parameters/user" }
        - { $ref: "#/components/parameters/release" }
        - { $ref: "#/components/parameters/bypasses" }
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/log" }
        - { $ref: "#/components/parameters/limit" }
        - { $ref: "#/components/parameters/follow" }
      responses: &pages
        "200": { $ref: "#/components/responses/page" }
        "400": { $ref: "#/components/responses/wrongFilter" }
        "401": { $ref: "#/components/responses/noTicket" }
        "403": { $ref: "#/components/responses/forbidden" }
        "404": { $ref: "#/components/responses/unknown" }
        "410": { $ref: "#/components/responses/replaced" }
        "503": { $ref: "#/components/responses/unavailable" }
  /api/v1/namespaces/{namespace}/events:
    parameters: [{ $ref: "#/components/parameters/namespace" }]
    get:
      operationId: listNamespacedEvents
      summary: Events of the kinds that the user may get in this namespace
      parameters: *filters
      responses: *pages
  /api/v1/namespaces/{namespace}/{plural}/{name}/events:
    parameters: &object
      - { $ref: "#/components/parameters/namespace" }
      - { $ref: "#/components/parameters/plural" }
      - { $ref: "#/components/parameters/name" }
    get:
      operationId: listObjectEvents
      summary: Events of every object that has had this name
      parameters: *filters
      responses: *pages
  /api/v1/namespaces/{namespace}/{plural}/{name}/history:
    parameters: *object
    get:
      operationId: readHistory
      summary: The same at once, and empty for a name that is unknown
      responses:
        "200":
          description: An envelope on each line, in the bytes that its hash covers
          content:
            application/jsonl: { schema: { $ref: "#/components/schemas/Envelope" } }
        "401": { $ref: "#/components/responses/noTicket" }
        "403": { $ref: "#/components/responses/forbidden" }
        "404": { $ref: "#/components/responses/unknown" }
        "500": { description: An event is damaged, content: &status { application/json: { schema: { $ref: "#/components/schemas/Status" } } } }
        "503": { $ref: "#/components/responses/unavailable" }
  /api/v1/log:
    get:
      operationId: exportLog
      summary: An export of the whole log. It needs the verb backup on logs.tranche.dev
      responses:
        "200":
          description: What `tranche store import` reads
          content: { application/jsonl: { schema: { type: object } } }
        "401": { $ref: "#/components/responses/noTicket" }
        "403": { $ref: "#/components/responses/forbidden" }
        "503": { $ref: "#/components/responses/unavailable" }
  /api/v1/openapi.json:
    get:
      operationId: readOpenApi
      summary: This document
      security: []
      responses:
        "200": { description: This document, content: { application/json: { schema: { type: object } } } }
components:
  securitySchemes:
    ticket:
      type: apiKey
      in: header
      name: X-Tranche-Ticket
      description: The spec.token of an AccessTicket. It lasts a minute. With admission inside the daemon, a restart ends it too.
  parameters:
    namespace: { name: namespace, in: path, required: true, schema: { type: string } }
    plural: { name: plural, in: path, required: true, schema: { type: string, enum: [rollouts, canaries, trafficroutings, deployments] } }
    name: { name: name, in: path, required: true, schema: { type: string } }
    since: { name: since, in: query, description: Inclusive, schema: { type: string, format: date-time } }
    until: { name: until, in: query, description: Inclusive, schema: { type: string, format: date-time } }
    type: { name: type, in: query, description: "Types of event, between commas", schema: { type: string }, example: "StepApproved,ReleaseAborted" }
    user: { name: user, in: query, description: The actor, schema: { type: string } }
    release: { name: release, in: query, schema: { type: integer, minimum: 0 } }
    bypasses: { name: bypasses, in: query, description: Only overrides of a gate, schema: { type: boolean, default: false } }
    after: { name: after, in: query, description: The position of the page before, schema: { type: integer, minimum: 0, default: 0 } }
    log: { name: log, in: query, description: The log of the page before, schema: { type: string, format: uuid } }
    limit: { name: limit, in: query, description: The most items in a page, schema: { type: integer, minimum: 1, maximum: 2000, default: 500 } }
    follow:
      name: follow
      in: query
      description: >-
        Stream pages, one on each line: those there are, then one for any news, and an empty one after 15 s
        without. The stream ends after a minute; go on with a new ticket and the last position.
      schema: { type: boolean, default: false }
  responses:
    page:
      description: Oldest first. JSON Lines if it is followed
      content:
        application/json: { schema: { $ref: "#/components/schemas/Page" } }
        application/jsonl: { schema: { $ref: "#/components/schemas/Page" } }
    wrongFilter: { description: A parameter is unknown or wrong, content: *status }
    noTicket: { description: "The ticket is missing, expired or not this daemon's", content: *status }
    forbidden: { description: The user lacks the right, content: *status }
    unknown: { description: The log has nothing on that name or kind, content: *status }
    replaced: { description: The log is not the one that the page before came from, content: *status }
    unavailable: { description: "The daemon is starting, stands by, or cannot reach the API server or its database", content: *status }
  schemas:
    Page:
      type: object
      required: [items, log, position, more]
      properties:
        items: { type: array, items: { $ref: "#/components/schemas/Envelope" } }
        log: { type: string, format: uuid, description: "It changes when the log is replaced, restored or recovered" }
        position: { type: integer, description: Every match up to here has been given }
        more: { type: boolean, description: "There may be more matches now. A page with more can be short, or empty" }
        damage: { type: string, description: Why the event after these cannot be read }
    Envelope:
      type: object
      required: [id, stream, subject, seq, position, time, type, version, actor, release, cause, data, hash]
      properties:
        id: { type: string, format: uuid }
        stream: { type: string, description: The object's UID }
        subject: { type: string, description: kind/namespace/name }
        seq: { type: integer, description: The place in the stream }
        position: { type: integer, description: The place in the log }
        time: { type: string, format: date-time }
        type: { type: string }
        version: { type: integer, description: The schema version of data }
        actor: { type: string, description: "A Kubernetes user, or tranche" }
        release: { type: [string, "null"] }
        cause: { type: [string, "null"], description: The id of the event or command that led to it }
        data: { type: object, description: It depends on the type }
        hash: { type: string }
    Status:
      type: object
      description: As Kubernetes' own
      required: [status, message, code]
      properties:
        status: { type: string }
        reason: { type: string }
        message: { type: string }
        code: { type: integer }
