import type { IncomingMessage, ServerResponse } from 'node:http'
import { pipeline } from 'node:stream'
import type { Budget } from '../base/budget.js'
import { endOfTurn } from '../base/clock.js'
import { type HeaderLines, headerValues, withoutHeader } from '../base/headers.js'
import type { Problem } from '../base/problem.js'
import type { Config, Route } from '../config/types.js'
import type { Head } from '../http/exchange.js'
import type { Client } from '../keys/types.js'
import type { Answer } from '../records/answer.js'
import { NO_BYTES } from '../store/backend.js'
import type { Disposition } from '../telemetry/events.js'
import { corsLines } from './cors.js'
import { decodedFor } from './decode.js'
import { discardRest } from './discard.js'
import { renderProblem } from './problems.js'
import { type SignIn, signInOf } from './sign-in.js'

/** Up to this size, head and body leave as one string, which Node writes much faster than two buffers. */
const SMALL_BODY = 8192
const NO_TRAILERS: HeaderLines = []

export interface ReplyContext {
  cors: Config['cors']
  budget: Budget
  draining: boolean
  answered(reply: Reply, disposition: Disposition): void
}

/** Writes one answer to one client, byte for byte. */
export class Reply implements Client {
  id: string | undefined
  status = 0
  /** Read at once, since a closed socket no longer knows it. */
  readonly peer: string
  readonly signIn: SignIn | undefined
  readonly start = performance.now()
  /** Time and memory limits apply to protected requests only. */
  isProtected = false
  private unsentHead: Head | undefined
  private pending: Buffer[] = []
  private pendingBytes = 0
  /** Body bytes to go before the client has a whole answer, where Content-Length says. */
  private remaining = Number.POSITIVE_INFINITY
  private isHeld = false
  private isScheduled = false
  private isOver = false

  constructor(
    readonly req: IncomingMessage,
    readonly res: ServerResponse,
    readonly route: Route,
    readonly path: string,
    private readonly context: ReplyContext,
  ) {
    this.peer = req.socket.remoteAddress ?? 'unknown'
    this.signIn = signInOf(req)
  }

  get gone(): boolean {
    return this.res.destroyed || this.req.socket?.destroyed === true
  }

  get unread(): number {
    return this.isOver || this.gone ? 0 : this.res.writableLength + this.pendingBytes
  }

  whenGone(listener: () => void): void {
    this.res.once('close', listener)
  }

  whenDrained(listener: () => void): void {
    const once = (): void => {
      this.res.off('drain', once).off('close', once)
      listener()
    }
    this.res.on('drain', once).on('close', once)
  }

  refuse(problem: Problem): void {
    const { body, ...head } = renderProblem(problem, this.id)
    head.headers.push(...corsLines(this.context.cors, this.req.rawHeaders))
    this.whole(head, body, problem.code)
  }

  replay({ status, reason, headers: stored, body: [body = NO_BYTES] }: Answer): void {
    const headers = withoutHeader(stored, 'idempotent-replayed')
    headers.push('Idempotent-Replayed', 'true')
    const asStored = (): void => this.whole({ status, reason, headers }, body, 'replayed')
    const decoded = decodedFor(this.req.rawHeaders, headers, body)
    if (!decoded) return asStored()

    // A body that does not decode goes out as the first client got it.
    decoded.once('error', asStored).once('readable', () => {
      if (this.isOver || decoded.errored) return
      this.writeHead({
        status,
        reason,
        headers: withoutHeader(withoutHeader(headers, 'content-encoding'), 'content-length'),
      })
      this.conclude('replayed')
      if (!this.gone) this.guardReader(body.length)
      pipeline(decoded, this.res, () => {})
    })
  }

  begin(head: Head): void {
    if (this.isOver) return
    this.unsentHead = head
    if (this.isProtected) this.remaining = Number(headerValues(head.headers, 'content-length')[0] ?? this.remaining)
    this.flushSoon()
  }

  write(chunk: Buffer): boolean {
    if (this.isOver || this.gone) return true
    this.pending.push(chunk)
    this.pendingBytes += chunk.length
    this.remaining -= chunk.length
    if (this.pendingBytes > SMALL_BODY) this.flush()
    else this.flushSoon()
    return !this.res.writableNeedDrain
  }

  hold(): void {
    this.isHeld = true
  }

  end(disposition: Disposition, trailers?: HeaderLines): void {
    if (this.isOver) return
    const { res, pending, pendingBytes } = this
    if (this.unsentHead) this.writeHead(this.unsentHead)
    this.conclude(disposition)
    if (this.gone) return
    if (!trailers) {
      for (const chunk of pending) res.write(chunk)
      res.write('', 'latin1')
      // Closing without the final chunk, or short of Content-Length, shows the client that this is not all.
      if (res.socket) res.socket.destroySoon()
      else res.destroy()
    } else {
      if (trailers.length > 0)
        res.addTrailers(trailers.flatMap((name, i) => (i % 2 ? [] : [[name, trailers[i + 1]] as [string, string]])))
      const rest = pending.length === 1 ? (pending[0] as Buffer) : Buffer.concat(pending, pendingBytes)
      if (pendingBytes > SMALL_BODY) res.end(rest)
      else endWithString(res, rest.toString('latin1'))
    }
    if (this.isProtected && res.writableLength > SMALL_BODY) this.guardReader(res.writableLength)
  }

  /** For an answer that was written some other way. */
  conclude(disposition: Disposition): void {
    this.isOver = true
    this.pending = []
    this.context.answered(this, disposition)
    if (!this.req.complete) discardRest(this.req)
  }

  private whole(head: Head, body: Buffer, disposition: Disposition): void {
    if (this.isOver) return
    this.unsentHead = head
    this.pending = [body]
    this.pendingBytes = body.length
    this.end(disposition, NO_TRAILERS)
  }

  /** Not at once, so that an answer which arrives whole leaves in one write. */
  private flushSoon(): void {
    if (this.isScheduled) return
    this.isScheduled = true
    endOfTurn().then(() => this.flush())
  }

  private flush(): void {
    this.isScheduled = false
    if (this.isOver || this.isHeld || this.remaining <= 0) return
    const { res } = this
    if (this.unsentHead) {
      this.writeHead(this.unsentHead)
      // flushHeaders() would re-encode bytes above 127.
      res.write('', 'latin1')
    }
    const wasBlocked = res.writableNeedDrain
    for (const chunk of this.pending) res.write(chunk)
    this.pending = []
    this.pendingBytes = 0
    if (this.isProtected && res.writableNeedDrain && !wasBlocked) {
      res.setTimeout(this.route.stall).once('drain', () => res.setTimeout(0))
    }
  }

  private writeHead({ status, reason, headers }: Head): void {
    const { res, id } = this
    let lines = id ? [...headers, 'Oncegate-Id', id] : headers
    // Node re-encodes a Content-Disposition that follows Content-Length.
    if (headerValues(lines, 'content-disposition').some((value) => /[\x80-\xff]/.test(value))) {
      const length = headerValues(lines, 'content-length').flatMap((value) => ['Content-Length', value])
      lines = [...withoutHeader(lines, 'content-length'), ...length]
    }
    this.unsentHead = undefined
    this.status = status
    res.sendDate = false
    if (this.context.draining) res.shouldKeepAlive = false
    try {
      res.writeHead(status, reason, lines)
    } catch {
      // A header that undici reads and Node will not write.
      res.destroy()
    }
  }

  private guardReader(bytes: number): void {
    const { res } = this
    res.setTimeout(this.route.stall).once(
      'close',
      this.context.budget.lend(bytes, () => res.destroy()),
    )
  }
}

/** `end(text)` adds an empty chunk, which turns a plain write into a slower vectored one. */
function endWithString(res: ServerResponse, text: string): void {
  if (res.chunkedEncoding || !text) return void res.end(text, 'latin1')
  res.write(text, 'latin1')
  res.socket?.uncork()
  res.end()
}
