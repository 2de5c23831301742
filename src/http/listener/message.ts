import { IncomingMessage } from 'node:http'

/** Node's request, with a narrower idea of what an upgrade is. */
export class Message extends IncomingMessage {
  /** The target as it was sent. Fastify puts it here when it rewrites `url`. */
  declare originalUrl: string
  declare private asksForUpgrade: boolean

  /**
   * Node reads this to decide whether a request takes over its connection. Only a WebSocket handshake may: an h2c
   * tunnel would carry requests past the gate. Node 20 has no `shouldUpgradeCallback` to say so.
   */
  get upgrade(): boolean {
    if (!this.asksForUpgrade) return false
    // Nothing listens for CONNECT, so Node closes its connection.
    if (this.method === 'CONNECT') return true
    const { upgrade, 'content-length': length = '0', 'transfer-encoding': coding } = this.headers
    return this.method === 'GET' && upgrade?.toLowerCase() === 'websocket' && length === '0' && !coding
  }

  set upgrade(value: boolean) {
    this.asksForUpgrade = value
  }
}
