// The API's replies, as far as the console reads them. /openapi.json has them in full.

/**
 * @typedef {{code: string, message: string, record?: number, ingestor?: string, path?: string}} Problem
 * @typedef {{subject?: string, version?: number, id: number}} SchemaRef
 * @typedef {{partition: number, first: number, count: number}} Range
 * @typedef {{outcome: string, delivery?: string, offsets?: Range[], schemas?: SchemaRef[]}} Share
 * @typedef {{message: string, ingestor?: string, at: string}} Moment
 * @typedef {{name: string, transport?: string, schema?: SchemaRef}} Stream
 */

/**
 * @typedef {object} Report
 * @property {string} [id]
 * @property {string} [stream]
 * @property {string} [ack]
 * @property {string} outcome
 * @property {number} [records]
 * @property {Record<string, Share>} [ingestors]
 * @property {Problem[]} [errors]
 * @property {number} [skipped]
 * @property {number} [filtered]
 * @property {string[]} [dropped_fields]
 * @property {string} [at]
 * @property {number} [duration_ms]
 * @property {string} [node]
 * @property {Moment[]} [timeline]
 */

/**
 * @typedef {object} Destination
 * @property {string} transport
 * @property {string} destination
 * @property {string} [node]
 * @property {string} state
 * @property {number} backlog
 * @property {number} backlog_bytes
 * @property {number} backlog_age_seconds
 * @property {number} delivered
 * @property {number} dead_lettered
 * @property {string} [last_error]
 * @property {string[]} [warnings]
 */

/**
 * @typedef {object} Gateway
 * @property {string} name
 * @property {string} kind
 * @property {string} stream
 * @property {string} [node]
 * @property {string} state
 * @property {string} version
 * @property {number} lag
 * @property {number} events
 * @property {number} dead_letters
 * @property {string} [last_error]
 */

/**
 * @typedef {object} Status
 * @property {string} node
 * @property {string} version
 * @property {Problem} [cause]
 * @property {Destination[]} destinations
 * @property {{node: string, cause?: Problem}[]} [nodes] Set if the server has peers.
 * @property {string[]} [unanswered]
 */

/**
 * @typedef {object} Ingestor
 * @property {string} name
 * @property {string} source
 * @property {{stream?: string, meta?: Record<string, string>}} [match]
 * @property {boolean} [required]
 * @property {string} [format]
 * @property {string} [transport]
 * @property {string} [destination]
 * @property {object[]} [steps]
 */

/**
 * The requests of some stretch of time, from /metrics/recent.
 * @typedef {object} Span
 * @property {string} [stream]
 * @property {number} end
 * @property {number} seconds
 * @property {Record<string, number>} requests
 * @property {number} records
 * @property {number} [p50_ms]
 * @property {number} [p99_ms]
 */

/**
 * What a view is given. The signal ends when the user leaves it.
 * @typedef {{root: HTMLElement, params: URLSearchParams, signal: AbortSignal}} Visit
 */

export {};
