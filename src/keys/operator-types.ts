/** `stored` has an answer to replay; `done` ran, and has none. */
export type ShownState = 'waiting' | 'running' | 'unknown' | 'stored' | 'done' | 'unreadable'

export interface KeyInfo {
  id: string
  state: ShownState
  key?: string
  method?: string
  path?: string
  route?: string
  startedAt?: string
  deadlineAt?: string
  locks?: string[]
  /** Why the outcome is unknown, if the request's gateway could say. */
  reason?: string
  status?: number
}

export interface Filter {
  unknown?: boolean
  key?: string
  route?: string
  /** Milliseconds before now. */
  since?: number
}

export interface Resolution {
  force?: boolean
  dryRun?: boolean
  /** With an answer, the request ran. Without, it did not. */
  answer?: { status: number; body: Buffer; reason: string; contentType?: string }
  /** For the audit line. */
  by: string
}

export interface Resolved {
  id: string
  ok: boolean
  result: string
}
