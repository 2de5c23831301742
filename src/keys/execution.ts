import { CHUNK_OVERHEAD, type Flow } from '../base/budget.js'
import { endOfTurn } from '../base/clock.js'
import { withoutHeader } from '../base/headers.js'
import { Problem, UNKNOWN_WITHOUT_KEY, UNREACHABLE } from '../base/problem.js'
import type { Route } from '../config/routes.js'
import type { Exchange, Head, Outcome, Receiver } from '../http/exchange.js'
import type { Grant } from '../locks/locks.js'
import type { Claim } from './claim.js'
import { nextUrl } from './redirect.js'
import type { Client, Context, Operation } from './types.js'

/** Answers up to this size never pause for memory. */
const SMALL_ANSWER = 64 * 1024

const STILL_RUNNING = 'The upstream has not answered yet, and the request may still finish.'
const TIMED_OUT = new Problem('upstream-timeout', `${STILL_RUNNING} Send it again, with the same key, for its answer.`)
const TIMED_OUT_WITHOUT_KEY = new Problem('upstream-timeout', `${STILL_RUNNING} Check before you send it again.`, {
  retryable: false,
})
const MAY_HAVE_RUN = 'The upstream received the request but gave no answer, so it may have run.'
const UNKNOWN = {
  block: new Problem(
    'outcome-unknown',
    `${MAY_HAVE_RUN} Do not send it under a new key. Ask the operator to resolve it, and quote the Oncegate-Id header.`,
  ),
  retry: new Problem('outcome-unknown', `${MAY_HAVE_RUN} Send it again with the same key.`, { retryable: true }),
}

/** What a status says about whether the upstream did the work. */
function verdictOn({ status }: Head, route: Route): 'executed' | 'released' | 'ambiguous' {
  if (route.release.has(status)) return 'released'
  return route.unknown.has(status) ? 'ambiguous' : 'executed'
}

/** One forwarded request, from the first byte to its record. Nothing that the client does can stop it. */
export class Execution implements Receiver, Flow {
  private exchange: Exchange | undefined
  private timer: NodeJS.Timeout | undefined
  private readonly start = performance.now()
  private answer: Head | undefined
  private chunks: Buffer[] = []
  private size = 0
  private held = 0
  /** Set once the key's fate is being written. */
  private recorded: Promise<void> | undefined

  constructor(
    private readonly context: Context,
    private readonly operation: Operation,
    private readonly client: Client,
    private readonly claim: Claim | undefined,
    private readonly grant: Grant | undefined,
    private readonly done: () => void,
  ) {}

  run(): void {
    const { route } = this.operation
    const request = this.operation.request()
    if (this.grant) request.headers.push('Oncegate-Fence', String(this.grant.fence))
    this.claim?.remember()
    this.timer = setTimeout(() => this.onTimeout(), route.timeout)
    this.exchange = this.context.upstream.forward(request, this)
  }

  /** After a longer pause, others may have taken this instance for dead and acted on that. */
  maySend(): boolean {
    return Date.now() - (this.grant?.since ?? this.claim?.startedAt ?? 0) <= this.context.leases.lease
  }

  head(head: Head): void {
    this.context.observer.upstreamAnswered(this.operation.route, (performance.now() - this.start) / 1000)
    if (this.claim) head.headers = withoutHeader(head.headers, 'oncegate-id')
    this.answer = head
    this.client.begin(head)
  }

  data(chunk: Buffer): boolean {
    const keepsUp = this.client.write(chunk)
    this.size += chunk.length
    if (this.claim && this.size <= this.operation.route.maxStoredResponse) {
      this.chunks.push(chunk)
      this.hold(this.size + this.chunks.length * CHUNK_OVERHEAD)
      return this.held <= SMALL_ANSWER || this.context.budget.admits(this)
    }
    this.recorded ??= this.record(false)
    return this.relay(keepsUp)
  }

  resume(): void {
    this.exchange?.resume()
  }

  end(outcome: Outcome): void {
    clearTimeout(this.timer)
    this.client.hold()
    const { grant, answer } = this
    grant?.end(answer ? verdictOn(answer, this.operation.route) !== 'ambiguous' : outcome.kind === 'not-sent')
    // Others may be waiting for the locks, so those reach the store before this answer is worked on.
    ;(grant ? endOfTurn().then(endOfTurn) : endOfTurn()).then(() => this.conclude(outcome))
  }

  private conclude(outcome: Outcome): void {
    const { client, claim, operation, answer } = this
    let respond: () => void
    if (outcome.kind === 'not-sent') {
      this.context.observer.unreachable(operation.route, outcome.error)
      this.recorded = claim?.free()
      respond = () => client.refuse(UNREACHABLE)
    } else if (outcome.kind === 'unknown') {
      this.recorded = claim?.leaveUnknown(outcome.error.message)
      respond = () => client.refuse(claim ? UNKNOWN[operation.route.onUnknown] : UNKNOWN_WITHOUT_KEY)
    } else {
      const verdict = verdictOn(answer as Head, operation.route)
      this.recorded ??= this.record(outcome.kind === 'answered')
      respond = () => client.end(verdict, outcome.kind === 'answered' ? outcome.trailers : undefined)
    }
    this.hold(0)
    // The last byte waits for the record, so a client that has its whole answer gets a replay next.
    ;(this.recorded ?? Promise.resolve()).then(() => {
      respond()
      this.done()
    })
  }

  private record(isWhole: boolean): Promise<void> {
    const { claim, operation, chunks: body } = this
    const head = this.answer as Head
    const { status, reason, headers } = head
    this.chunks = []
    this.context.budget.finished(this)
    if (!claim) return Promise.resolve()
    switch (verdictOn(head, operation.route)) {
      case 'released':
        return claim.free()
      case 'ambiguous':
        return claim.leaveUnknown(`the upstream answered ${status}`)
      case 'executed':
        return claim.finish(
          status,
          isWhole ? { status, reason, headers, body, next: nextUrl(operation, head) } : undefined,
        )
    }
  }

  /** Passes on an answer that is not being stored. */
  private relay(keepsUp: boolean): boolean {
    if (!this.grant) {
      this.hold(0)
      if (!keepsUp) this.client.whenDrained(() => this.resume())
      return keepsUp
    }
    // A slow client must not keep the locks held, so it gets memory while there is some, and is cut off after.
    this.hold(this.client.unread)
    if (this.held > SMALL_ANSWER && !this.context.budget.fits(0)) this.client.end('overloaded')
    return true
  }

  private hold(bytes: number): void {
    this.context.budget.add(bytes - this.held)
    this.held = bytes
  }

  private onTimeout(): void {
    const { timeout, deadline } = this.operation.route
    const giveUp = (): void => this.exchange?.cancel('the deadline passed')
    if (timeout >= deadline) return giveUp()
    this.timer = setTimeout(giveUp, deadline - timeout)
    if (!this.answer) this.client.refuse(this.claim ? TIMED_OUT : TIMED_OUT_WITHOUT_KEY)
  }
}
