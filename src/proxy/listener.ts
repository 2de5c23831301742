import { once } from 'node:events'
import { createServer, IncomingMessage, type Server, ServerResponse } from 'node:http'
import { type AddressInfo, Server as NetServer, type Socket } from 'node:net'
import type { Address } from '../base/address.js'
import { LARGEST_HEAD } from '../base/headers.js'
import type { Handler } from './handler.js'

/** Longer than the 60 s after which common load balancers drop an idle connection, so that they close first. */
const KEEP_ALIVE_MS = 75_000
const HEAD_MS = 60_000

/**
 * Only a WebSocket handshake may take over its connection. Any other upgrade is served as plain HTTP: an h2c
 * tunnel would carry requests past the gate.
 */
class Request extends IncomingMessage {
  declare private asksForUpgrade: boolean

  get upgrade(): boolean {
    if (!this.asksForUpgrade) return false
    const { upgrade, 'content-length': length = '0', 'transfer-encoding': coding } = this.headers
    return (
      this.method === 'CONNECT' ||
      (this.method === 'GET' && upgrade?.toLowerCase() === 'websocket' && length === '0' && !coding)
    )
  }

  set upgrade(value: boolean) {
    this.asksForUpgrade = value
  }
}

/** The proxy's port. It is Node's own server, since a framework would refuse or rewrite some valid requests. */
export class Listener {
  private readonly server: Server
  /** The latest response on each connection. */
  private readonly connections = new Map<Socket, ServerResponse | undefined>()
  /** Responses that wait behind another on their connection. */
  private readonly pipelined = new WeakMap<Socket, Set<ServerResponse>>()

  constructor(private readonly handler: Handler) {
    const serve = (req: IncomingMessage, res: ServerResponse, upgrade?: string): void => {
      this.connections.set(req.socket, res)
      if (!res.socket) this.enqueue(req.socket, res)
      handler.handle(req, res, upgrade)
    }
    this.server = createServer({
      IncomingMessage: Request,
      maxHeaderSize: LARGEST_HEAD,
      keepAliveTimeout: KEEP_ALIVE_MS,
      // Protected uploads have their own limits, and the rest has none.
      requestTimeout: 0,
    })
    this.server.headersTimeout = HEAD_MS
    // Node would silently drop the headers past its default count.
    this.server.maxHeadersCount = 0
    this.server.on('request', serve).on('checkExpectation', serve)
    this.server.on('connection', (socket: Socket) => {
      this.connections.set(socket, undefined)
      socket.on('close', () => {
        this.connections.delete(socket)
        // Node does not tell a pipelined response that its connection is gone.
        for (const res of this.pipelined.get(socket) ?? []) res.emit('close')
      })
    })
    this.server.on('upgrade', (req: IncomingMessage, socket: Socket, early: Buffer) => {
      socket.on('error', () => socket.destroy())
      if (this.connections.get(socket)?.writableFinished === false) return void socket.destroy()
      socket.unshift(early)
      // For an upstream that answers with something other than 101.
      const res = new ServerResponse(req)
      res.shouldKeepAlive = false
      res.assignSocket(socket)
      res.on('finish', () => socket.destroySoon())
      socket.on('drain', () => res.emit('drain'))
      serve(req, res, req.headers.upgrade)
    })
  }

  async listen({ host, port }: Address): Promise<Address> {
    await once(this.server.listen({ host, port, backlog: 4096 }), 'listening')
    return { host, port: (this.server.address() as AddressInfo).port }
  }

  /** Accepts no new connection. Open ones may still send a request, and are closed after its answer. */
  stop(): void {
    NetServer.prototype.close.call(this.server)
  }

  /** Whether an answer that will end by itself is still under way. */
  get isBusy(): boolean {
    for (const res of this.connections.values()) {
      if (res && !res.writableFinished && !this.handler.endless.has(res)) return true
    }
    return false
  }

  disconnectAll(): void {
    for (const socket of this.connections.keys()) socket.destroy()
  }

  private enqueue(socket: Socket, res: ServerResponse): void {
    const waiting = this.pipelined.get(socket) ?? new Set()
    this.pipelined.set(socket, waiting.add(res))
    res.once('socket', () => waiting.delete(res))
  }
}
