import { buildConnector } from 'undici'
import { serverNameOf } from '../../base/tls.js'
import type { Outgoing, Session } from '../exchange.js'
import { Connection } from './connection.js'

const CONNECT_MS = 10_000
const MOST_IDLE = 1024

/**
 * The connections to one origin, as many as there are requests. undici's own Pool searches all of them for each
 * request, so open event streams would slow everything else.
 */
export class Pool {
  private readonly idle = { ordinary: [] as Connection[], asterisk: [] as Connection[] }
  private readonly reserved = new WeakMap<Session, Connection>()
  private readonly connect: buildConnector.connector

  constructor(private readonly origin: string) {
    const servername = serverNameOf(new URL(origin).hostname)
    const connect = buildConnector({ timeout: CONNECT_MS, allowH2: false })
    // The certificate is checked against the configured name, never the client's Host.
    this.connect = (options, callback) => connect({ ...options, servername }, callback)
  }

  take({ session, target }: Outgoing): Connection {
    if (session) return this.reservedFor(session)
    const purpose = target === '*' ? 'asterisk' : 'ordinary'
    // The one used last, so that spare ones run idle and close.
    return this.idle[purpose].pop() ?? new Connection(this.origin, this.connect, purpose)
  }

  /** After a whole answer. One whose socket has closed connects again when it is next used. */
  giveBack(connection: Connection): void {
    if (connection.purpose === 'session') return
    const idle = this.idle[connection.purpose]
    if (idle.length < MOST_IDLE) idle.push(connection)
  }

  /** The same one for all of a session's requests, which use it one after another. Nobody else ever gets it. */
  private reservedFor(session: Session): Connection {
    const known = this.reserved.get(session)
    if (known) return known
    const connection = new Connection(this.origin, this.connect, 'session')
    this.reserved.set(session, connection)
    session.whenClosed(() => connection.close(() => this.reserved.delete(session)))
    return connection
  }
}
