import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import { type buildConnector, Client, type Dispatcher } from 'undici'
import { LARGEST_HEAD } from '../../base/headers.js'
import type { Outgoing } from '../exchange.js'
import { ASTERISK_PLACEHOLDER, AsteriskStream } from './asterisk.js'
import { renameContinues } from './continues.js'

/**
 * A socket that the upstream closes just as we write looks like a crash in mid-request. So ours close first,
 * well under the shortest common server limit (gunicorn's 2 s).
 */
const IDLE_MS = 1000
/** Closing a signed-in connection costs its client a new handshake. IIS keeps one for 120 s. */
const SIGNED_IN_IDLE_MS = 60_000

/**
 * What a connection carries: ordinary requests, those whose target is `*`, or all of one session's.
 * The last two need an `AsteriskStream`, which costs too much CPU to put on every socket.
 */
export type Purpose = 'ordinary' | 'asterisk' | 'session'

/** One undici client, which has one socket at a time and opens another when that has closed. */
export class Connection {
  /** From when a request is written until its final status has been read. */
  expectsHead = false
  private readonly client: Client
  private stream: Duplex | undefined

  constructor(
    origin: string,
    connect: buildConnector.connector,
    readonly purpose: Purpose,
  ) {
    const idle = purpose === 'session' ? SIGNED_IN_IDLE_MS : IDLE_MS
    this.client = new Client(origin, {
      connect: (options, callback) =>
        connect(options, (error, socket) => (error ? callback(error, null) : this.handOver(socket, callback))),
      pipelining: 1,
      allowH2: false,
      keepAliveTimeout: idle,
      keepAliveMaxTimeout: idle,
      keepAliveTimeoutThreshold: IDLE_MS,
      headersTimeout: 0,
      bodyTimeout: 0,
      maxHeaderSize: LARGEST_HEAD,
    })
  }

  /** Why the socket failed, if it has. */
  get error(): Error | undefined {
    return this.stream?.errored ?? undefined
  }

  send({ method, target, headers, body, upgrade }: Outgoing, handler: Dispatcher.DispatchHandler): void {
    const path = target === '*' ? ASTERISK_PLACEHOLDER : target
    // With `idempotent: false` and no pipelining, undici never sends a request again. The fixed `servername`
    // only stops it from reconnecting whenever Host changes; the connector sets the real one.
    const options = { path, method, headers, body, upgrade, idempotent: false, servername: 'upstream' }
    this.client.dispatch(options, handler)
  }

  /** Call at an upgrade. Once undici has let go, our listener would make the stream flow before anyone reads it. */
  stopWatching(): void {
    this.expectsHead = false
    this.stream?.off('data', this.watch)
  }

  /** Requests that were already given to `send` finish first. */
  close(closed: () => void): void {
    this.client.close(closed)
  }

  private handOver(socket: Socket, toUndici: buildConnector.Callback): void {
    const stream = this.purpose === 'ordinary' ? socket : new AsteriskStream(socket)
    this.stream = stream
    // undici's types ask for a socket, but any duplex stream serves.
    toUndici(null, stream as Socket)
    // undici pulls with `read()`, which emits each chunk as 'data' before returning it. So we see it first.
    stream.on('data', this.watch)
  }

  private readonly watch = (chunk: Buffer): void => {
    if (this.expectsHead) renameContinues(chunk)
  }
}
