import type { Socket } from 'node:net'
import { type Duplex, pipeline } from 'node:stream'
import { endOfTurn } from '../base/clock.js'
import type { HeaderLines } from '../base/headers.js'
import { UNKNOWN_WITHOUT_KEY, UNREACHABLE } from '../base/problem.js'
import type { Exchange, Head, Outcome, Outgoing, Receiver, Upstream } from '../http/exchange.js'
import type { Report } from '../telemetry/events.js'
import { allowingHeaders } from './cors.js'
import type { Reply } from './reply.js'

/** An unprotected request: streamed both ways, with no limits, and ended when its client leaves. */
export class PassThrough implements Receiver {
  private exchange: Exchange | undefined
  private hasEnded = false

  /** `alsoAllow` holds header names to add to a preflight's answer. */
  constructor(
    private readonly reply: Reply,
    private readonly report: Report,
    private readonly onEndless: (reply: Reply) => void,
    private readonly alsoAllow?: string[],
  ) {}

  run(upstream: Upstream, request: Outgoing): void {
    this.exchange = upstream.forward(request, this)
    this.reply.res.on('close', () => this.hasEnded || this.exchange?.cancel('the client left'))
  }

  maySend(): boolean {
    return true
  }

  head(head: Head): void {
    this.report({ type: 'upstream-answered', route: this.reply.route, ms: performance.now() - this.reply.start })
    if (this.alsoAllow) head.headers = allowingHeaders(head.headers, this.alsoAllow)
    if (head.headers.some(isEventStream)) this.onEndless(this.reply)
    this.reply.begin(head)
  }

  data(chunk: Buffer): boolean {
    const keepsUp = this.reply.write(chunk)
    if (!keepsUp) this.reply.whenDrained(() => this.exchange?.resume())
    return keepsUp
  }

  end(outcome: Outcome): void {
    const { reply } = this
    this.hasEnded = true
    if (outcome.kind === 'answered') {
      reply.hold()
      endOfTurn().then(() => reply.end('passed', outcome.trailers))
    } else if (outcome.kind === 'cut-off' || reply.gone) reply.end('passed')
    else if (outcome.kind === 'unknown') reply.refuse(UNKNOWN_WITHOUT_KEY)
    else {
      this.report({ type: 'upstream-unreachable', route: reply.route, error: outcome.error })
      reply.refuse(UNREACHABLE)
    }
  }

  /** The upstream made the handshake itself, so its choice of subprotocol and extensions stands. */
  upgraded(headers: HeaderLines, upstream: Duplex): void {
    const { reply } = this
    const client = reply.req.socket as Socket
    this.hasEnded = true
    reply.status = 101
    reply.conclude('passed')
    this.onEndless(reply)
    const lines = headers.map((text, i) => (i % 2 ? `${text}\r\n` : `${text}: `)).join('')
    client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines}\r\n`, 'latin1')
    pipeline(client, upstream, client, () => {
      client.destroy()
      upstream.destroy()
    })
  }
}

function isEventStream(text: string, i: number): boolean {
  return i % 2 === 1 && text.startsWith('text/event-stream')
}
