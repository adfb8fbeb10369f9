// @ts-check
// The types of /status and /history. Go's package query says what each field means.

/**
 * @typedef {object} Status
 * @property {string} topology
 * @property {boolean} [storm]
 * @property {"running" | "recovering" | "paused" | "stopped"} state
 * @property {number} txid
 * @property {{level: "healthy" | "behind" | "halted" | "degraded" | "stuck", text: string}} diagnosis
 * @property {{at: string, from: number, to: number, text: string}} [loss]
 * @property {Sample} [now]
 * @property {string} [store]
 * @property {number} journal_bytes
 * @property {number} journal_limit
 * @property {Group[]} [groups]
 * @property {{name: string, bytes_behind: number, records_behind: number, waiting?: string}[]} sources
 * @property {{name: string, commits_behind: number, trouble?: string}[]} [sinks]
 * @property {{table: string, watermark?: string, late: number}[]} [clocks]
 * @property {{txid: number, attempt: number, phase: string, records: number, seconds: number}[]} [batches]
 * @property {Component[]} [components]
 * @property {Worker[]} workers
 * @property {{at: string, times: number, text: string}[]} [errors]
 * @property {{at: string, txid: number, step: string, place: string, record: string, key: string, error: string}[]} [dead_letters]
 * @property {number} [error_count]
 * @property {number} [dead_letter_count]
 */

/**
 * @typedef {object} Component
 * @property {"source" | "stage" | "sink" | "spout" | "bolt"} kind
 * @property {string} name
 * @property {number} tasks
 * @property {{from: number, route?: string}[]} [inputs]
 * @property {{name: string, records: Flow}[]} [steps]
 * @property {Flow} records
 * @property {Flow} [acked]
 * @property {Flow} [failed]
 * @property {number} [pending]
 * @property {number} busy
 * @property {boolean} [busiest]
 */

/** @typedef {{number: number, owner: string, bytes: number, behind: number}} Group */
/** @typedef {{total: number, rate: number}} Flow */
/** @typedef {{id: string, address?: string, build?: string, role: string, tasks: number, shards: number, busy: number, trouble?: string}} Worker */
/** @typedef {{at: string, rate: number, latency: number, bytes_behind: number, records_behind: number, watermark?: string}} Sample */

export {};
