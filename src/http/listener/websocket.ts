import { type IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { type Duplex, pipeline } from 'node:stream'
import type { HeaderLines } from '../../base/headers.js'

/** Node gives a handshake a bare socket and no response, but the answer may be something other than 101. */
export function responseToHandshake(req: IncomingMessage, socket: Socket): ServerResponse {
  const res = new ServerResponse(req)
  res.shouldKeepAlive = false
  res.assignSocket(socket)
  res.on('finish', () => socket.destroySoon())
  socket.on('drain', () => res.emit('drain'))
  return res
}

/** Sends the 101, then copies bytes both ways until either side closes. */
export function openTunnel(client: Socket, headers: HeaderLines, upstream: Duplex): void {
  const lines = headers.map((text, i) => (i % 2 ? `${text}\r\n` : `${text}: `)).join('')
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines}\r\n`, 'latin1')
  pipeline(client, upstream, client, () => {
    client.destroy()
    upstream.destroy()
  })
}
