import type { Logger } from 'pino'
import type { Budget } from '../base/budget.js'
import type { HeaderLines } from '../base/headers.js'
import type { Problem, ProblemCode } from '../base/problem.js'
import type { Route } from '../config/routes.js'
import type { Head, Outgoing, Upstream } from '../http/exchange.js'
import type { Answer } from '../records/answer.js'
import type { Codec } from '../records/codec.js'
import type { Trainer } from '../records/compression/trainer.js'
import type { Identity } from '../request/identity.js'
import type { Resource } from '../request/resources.js'
import type { WriteRetryQueue } from '../store/retry-queue.js'
import type { Store } from '../store/store.js'
import type { Leases } from './leases.js'
import type { Memory } from './recovery/memory.js'
import type { Wakeups } from './wakeups.js'

/** A protected request, read whole. */
export interface Operation {
  route: Route
  method: string
  path: string
  /** Built on demand, since a replay has no use for it. */
  request(): Outgoing
  /** Undefined for a request with locks and no key. */
  identity: Identity | undefined
  fingerprint: string
  resources: Resource[]
}

export type Disposition = ProblemCode | 'executed' | 'released' | 'ambiguous' | 'replayed' | 'passed' | 'abandoned'

/** Whoever sent the request. Once it has been answered or has left, further calls do nothing. */
export interface Client {
  /** Sent as `Oncegate-Id`. */
  id: string | undefined
  readonly gone: boolean
  /** Bytes that it has been given and has not read yet. */
  readonly unread: number
  whenGone(listener: () => void): void
  whenDrained(listener: () => void): void
  refuse(problem: Problem): void
  replay(answer: Answer): void
  begin(head: Head): void
  /** False when it is reading too slowly. */
  write(chunk: Buffer): boolean
  /** Nothing more goes out until `end`. */
  hold(): void
  /** Without trailers, even an empty list, the answer is shown to be incomplete. */
  end(disposition: Disposition, trailers?: HeaderLines): void
}

export interface Observer {
  upstreamAnswered(route: Route, seconds: number): void
  lockWaited(route: Route, seconds: number): void
  leftUnknown(route: Route): void
  stored(route: Route, answerBytes: number, storedBytes: number): void
  unreachable(route: Route, error: Error): void
  /** `differed` names headers and cookies, where the record can tell. */
  callerDiffered(route: Route, id: string, differed: () => string[] | undefined): void
}

/** What the parts of the gate share. */
export interface Context {
  store: Store
  codec: Codec
  trainer: Trainer
  upstream: Upstream
  leases: Leases
  /** Undefined on a store that cannot forget. */
  memory: Memory | undefined
  retries: WriteRetryQueue
  wakeups: Wakeups
  budget: Budget
  observer: Observer
  log: Logger
}
