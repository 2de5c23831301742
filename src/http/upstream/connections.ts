import type { Socket } from 'node:net'
import { buildConnector, Client } from 'undici'
import { LARGEST_HEAD } from '../../base/headers.js'
import { serverNameOf } from '../../base/tls.js'
import type { Session } from '../exchange.js'

/**
 * A socket that the upstream closes just as we write looks like a crash in mid-request. So ours close first,
 * well under the shortest common server limit (gunicorn's 2 s).
 */
const IDLE_MS = 1000
/** Closing a signed-in connection costs its client a new handshake. IIS keeps one for 120 s. */
const SIGNED_IN_IDLE_MS = 60_000
const CONNECT_MS = 10_000
const MOST_IDLE = 1024

/** One undici client, with two corrections to how it reads answers. */
export class Connection {
  readonly client: Client
  /** From when a request is written until its final status has been read. */
  expectsHead = false
  private socket: Socket | undefined

  constructor(
    origin: string,
    connect: buildConnector.connector,
    readonly isShared: boolean,
  ) {
    const idle = isShared ? IDLE_MS : SIGNED_IN_IDLE_MS
    this.client = new Client(origin, {
      connect: (options, callback) =>
        connect(options, (...result) => {
          if (result[1]) this.adopt(result[1])
          callback(...result)
        }),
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

  /** undici takes a reset for the proper end of an answer that has no length. */
  get error(): Error | undefined {
    return this.socket?.errored ?? undefined
  }

  /**
   * RFC 9110, section 15.2: a 100 may come unasked. undici would drop the connection, and with it the answer to a
   * request that ran. It skips any other 1xx, so the 100 is made a 102.
   */
  private adopt(socket: Socket): void {
    const read = socket.read
    this.socket = socket
    socket.read = (size) => {
      const chunk: Buffer | null = read.call(socket, size)
      if (chunk && this.expectsHead) renameContinues(chunk)
      return chunk
    }
  }
}

function renameContinues(chunk: Buffer): void {
  for (let at = 0; chunk[at + 9] === 0x31 && chunk.toString('latin1', at, at + 7) === 'HTTP/1.'; ) {
    if (chunk.toString('latin1', at + 9, at + 12) === '100') chunk[at + 11] = 0x32
    const end = chunk.indexOf('\r\n\r\n', at)
    if (end < 0) return
    at = end + 4
  }
}

/**
 * The connections to one origin, as many as there are requests. undici's Pool searches all of them for each
 * request, so open event streams would slow everything else.
 */
export class Connections {
  private readonly idle: Connection[] = []
  private readonly reserved = new WeakMap<Session, Connection>()
  private readonly connect: buildConnector.connector

  constructor(private readonly origin: string) {
    const servername = serverNameOf(new URL(origin).hostname)
    const connect = buildConnector({ timeout: CONNECT_MS, allowH2: false })
    // The certificate is checked against the configured name, never the client's Host.
    this.connect = (options, callback) => connect({ ...options, servername }, callback)
  }

  /** The one used last, so that spare ones run idle and close. */
  take(): Connection {
    return this.idle.pop() ?? new Connection(this.origin, this.connect, true)
  }

  /** The same one for all of a session's requests, which take turns on it. Nobody else ever gets it. */
  reservedFor(session: Session): Connection {
    const known = this.reserved.get(session)
    if (known) return known
    const connection = new Connection(this.origin, this.connect, false)
    this.reserved.set(session, connection)
    // undici lets the requests that it has been given finish first.
    session.whenClosed(() => connection.client.close(() => this.reserved.delete(session)))
    return connection
  }

  /** After a whole answer. One whose socket has closed connects again when it is next used. */
  giveBack(connection: Connection): void {
    if (connection.isShared && this.idle.length < MOST_IDLE) this.idle.push(connection)
  }
}
