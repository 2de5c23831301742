import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import type { Duplex } from 'node:stream'
import type { Client, Dispatcher } from 'undici'
import { endToEndFilter, type HeaderLines, headerValues } from '../../base/headers.js'
import type { Exchange, Outcome, Outgoing, Receiver, Upstream } from '../exchange.js'
import { type Connection, Connections } from './connections.js'

// Node refuses to write Trailer on an answer that it does not chunk.
const responseLines = endToEndFilter(['trailer'])

/** The one way to the upstream, for protected and pass-through requests alike. */
export class Forwarder implements Upstream {
  private readonly origins = new Map<string, Connections>()

  forward({ origin, method, target, headers, body, upgrade, session }: Outgoing, receiver: Receiver): Exchange {
    let connections = this.origins.get(origin)
    if (!connections) {
      connections = new Connections(origin)
      this.origins.set(origin, connections)
    }
    const connection = session ? connections.reservedFor(session) : connections.take()
    const { client } = connection
    const call = new Call(receiver, connections, connection)
    // With `idempotent: false` and no pipelining, undici never sends a request again. The fixed `servername`
    // only stops it from reconnecting whenever Host changes; the connector sets the real one.
    const options = { path: target, method, headers, body, upgrade, idempotent: false, servername: 'upstream' }
    if (target === '*') dispatchAsterisk(client, options, call)
    else client.dispatch(options, call)
    return call
  }
}

/** undici refuses the target of `OPTIONS *`, so it is put back once the request has been checked. */
function dispatchAsterisk(client: Client, options: Dispatcher.DispatchOptions, call: Call): void {
  const restore = (message: unknown): void => {
    ;(message as { request: { path: string } }).request.path = '*'
  }
  subscribe('undici:request:create', restore)
  client.dispatch({ ...options, path: '/' }, call)
  unsubscribe('undici:request:create', restore)
}

/** Uses undici's raw handler methods, since the newer ones parse every header into an object. */
class Call implements Dispatcher.DispatchHandler, Exchange {
  private stage: 'not-sent' | 'unknown' | 'cut-off' | 'over' = 'not-sent'
  private abort: ((error: Error) => void) | undefined
  private lines: HeaderLines = []
  private received = 0
  resume: () => void = ignore

  constructor(
    private readonly receiver: Receiver,
    private readonly connections: Connections,
    private readonly connection: Connection,
  ) {}

  cancel(reason: string): void {
    const error = new Error(reason)
    this.abort?.(error)
    this.onError(error)
  }

  onConnect(abort: (error: Error) => void): void {
    if (this.stage !== 'not-sent' || !this.receiver.maySend()) {
      abort(new Error('it was too late to send the request'))
      return
    }
    this.abort = abort
    this.stage = 'unknown'
    this.connection.expectsHead = true
  }

  onHeaders(status: number, raw: Buffer[], resume: () => void, reason: string): boolean {
    if (status < 200) return true
    this.stage = 'cut-off'
    this.connection.expectsHead = false
    this.resume = resume
    this.lines = toLines(raw)
    this.receiver.head({ status, reason: reasonBytes(reason), headers: responseLines(this.lines) })
    return true
  }

  onData(chunk: Buffer): boolean {
    this.received += chunk.length
    // Paused on its last byte, an answer would count as cut off if the upstream closed the idle socket.
    return this.receiver.data(chunk) || this.received === Number(headerValues(this.lines, 'content-length')[0])
  }

  onComplete(trailers: string[] | null): void {
    const { error } = this.connection
    const isFramed = (name: string): boolean => headerValues(this.lines, name).length > 0
    if (error && !isFramed('content-length') && !isFramed('transfer-encoding')) return this.onError(error)
    this.connections.giveBack(this.connection)
    this.finish({ kind: 'answered', trailers: toLines((trailers ?? []) as unknown as Buffer[]) })
  }

  onUpgrade(_status: number, raw: Buffer[] | string[] | null, socket: Duplex): void {
    this.stage = 'over'
    this.connection.expectsHead = false
    this.receiver.upgraded?.(toLines(raw as Buffer[]), socket)
  }

  onError(error: Error): void {
    if (this.stage !== 'over') this.finish({ kind: this.stage, error })
  }

  private finish(outcome: Outcome): void {
    if (this.stage === 'over') return
    this.stage = 'over'
    // The connection may serve another request from now on.
    this.resume = ignore
    this.abort = undefined
    this.receiver.end(outcome)
  }
}

function ignore(): void {}

function toLines(raw: Buffer[]): HeaderLines {
  return raw.map((bytes) => bytes.toString('latin1'))
}

/** undici has decoded the reason phrase as UTF-8, and Node writes one byte for each character. */
function reasonBytes(reason: string): string {
  return /^[ -~]*$/.test(reason) ? reason : Buffer.from(reason.replace(/\p{Cc}/gu, ' ')).toString('latin1')
}
