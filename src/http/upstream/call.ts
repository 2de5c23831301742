import type { Duplex } from 'node:stream'
import { inspect } from 'node:util'
import type { Dispatcher } from 'undici'
import type { HeaderLines } from '../../base/headers.js'
import type { Exchange, Outcome, Outgoing, Receiver } from '../exchange.js'
import type { Connection } from './connection.js'
import { declaredLength, isFramed, toHead } from './head.js'
import { type ParsedHeaders, toLines } from './lines.js'
import type { Pool } from './pool.js'

type Controller = Dispatcher.DispatchController

/**
 * One request and its answer: turns undici's callbacks into the receiver's, and tracks how far the request got.
 * An exception from the receiver ends this call only. It never reaches undici, where it could end the process.
 */
export class Call implements Dispatcher.DispatchHandler, Exchange {
  /** The outcome that a failure would have now. */
  private stage: 'not-sent' | 'unknown' | 'cut-off' | 'over' = 'not-sent'
  // Both are set by `send`, before undici can call back.
  private pool!: Pool
  private connection!: Connection
  /** Held only while the connection is ours. Afterwards it could pause or resume another request. */
  private controller: Controller | undefined
  private lines: HeaderLines = []
  private received = 0

  constructor(
    private readonly receiver: Receiver,
    private readonly reportBug: (error: Error) => void,
  ) {}

  send(request: Outgoing, pool: Pool): void {
    this.pool = pool
    this.connection = pool.take(request)
    this.connection.send(request, this)
  }

  resume(): void {
    this.controller?.resume()
  }

  cancel(reason: string): void {
    this.fail(new Error(reason))
  }

  failOnBug(thrown: unknown): void {
    const error = toError(thrown)
    this.reportBug(error)
    this.fail(error)
  }

  /** undici writes the request as soon as this returns, unless it has been aborted. */
  onRequestStart(controller: Controller): void {
    // The stage is read again because the receiver may cancel while it is being asked.
    if (this.stage === 'not-sent' && this.maySend() && this.stage === 'not-sent') {
      this.controller = controller
      this.stage = 'unknown'
      this.connection.expectsHead = true
    } else controller.abort(new Error('it was too late to send the request'))
  }

  onResponseStart(controller: Controller, status: number, parsed: ParsedHeaders, reason = ''): void {
    if (status < 200 || this.stage === 'over') return
    this.stage = 'cut-off'
    this.connection.expectsHead = false
    try {
      this.lines = toLines(controller.rawHeaders, parsed)
      this.receiver.head(toHead(status, reason, this.lines))
    } catch (thrown) {
      this.failOnBug(thrown)
    }
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    if (this.stage === 'over') return
    this.received += chunk.length
    try {
      // Paused on its last byte, an answer would count as cut off if the upstream closed the idle socket.
      if (!this.receiver.data(chunk) && this.received !== declaredLength(this.lines)) controller.pause()
    } catch (thrown) {
      this.failOnBug(thrown)
      // Otherwise undici goes on to parse the rest of what it has read.
      controller.pause()
    }
  }

  onResponseEnd(controller: Controller, parsed: ParsedHeaders): void {
    if (this.stage === 'over') return
    const { error } = this.connection
    // undici takes a reset for the proper end of an answer that has no length.
    if (error && !isFramed(this.lines)) return this.fail(error)
    const trailers = toLines(controller.rawTrailers, parsed)
    this.leave()
    this.pool.giveBack(this.connection)
    this.tell({ kind: 'answered', trailers })
  }

  onRequestUpgrade(controller: Controller, _status: number, parsed: ParsedHeaders, socket: Duplex): void {
    this.leave()
    this.connection.stopWatching()
    try {
      this.receiver.upgraded?.(toLines(controller.rawHeaders, parsed), socket)
    } catch (thrown) {
      const error = toError(thrown)
      this.reportBug(error)
      socket.destroy()
      this.tell({ kind: 'cut-off', error })
    }
  }

  onResponseError(_controller: Controller, error: Error): void {
    this.fail(error)
  }

  private maySend(): boolean {
    try {
      return this.receiver.maySend()
    } catch (thrown) {
      this.failOnBug(thrown)
      return false
    }
  }

  private fail(error: Error): void {
    const { stage, controller } = this
    if (stage === 'over') return
    this.leave()
    controller?.abort(error)
    this.tell({ kind: stage, error })
  }

  private leave(): void {
    this.stage = 'over'
    this.controller = undefined
  }

  private tell(outcome: Outcome): void {
    try {
      this.receiver.end(outcome)
    } catch (thrown) {
      this.reportBug(toError(thrown))
    }
  }
}

function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(inspect(thrown))
}
