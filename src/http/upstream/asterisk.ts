import { randomUUID } from 'node:crypto'
import type { Socket } from 'node:net'
import { Duplex } from 'node:stream'

/** undici refuses the target of `OPTIONS *`, so it is given this one. It is random so that no client can send it. */
export const ASTERISK_PLACEHOLDER = `/${randomUUID()}`

type Done = (error?: Error | null) => void

/** Stands between undici and a socket, and writes `*` in place of the placeholder. All else passes unchanged. */
export class AsteriskStream extends Duplex {
  constructor(private readonly socket: Socket) {
    // undici writes a head as a string and a body as buffers. Strings are kept so that bodies are never searched.
    super({ decodeStrings: false, allowHalfOpen: false })
    socket.on('data', (chunk) => this.push(chunk) || socket.pause())
    socket.on('end', () => this.push(null))
    socket.on('error', (error) => this.destroy(error))
    // undici stops listening at an upgrade, and an error that nobody hears would end the process.
    this.on('error', () => {})
  }

  override _read(): void {
    this.socket.resume()
  }

  override _writev(writes: { chunk: Buffer | string; encoding: BufferEncoding }[], done: Done): void {
    this.socket.cork()
    for (const [i, { chunk, encoding }] of writes.entries()) {
      const restored = typeof chunk === 'string' ? chunk.replace(ASTERISK_PLACEHOLDER, '*') : chunk
      this.socket.write(restored, encoding, i === writes.length - 1 ? done : undefined)
    }
    this.socket.uncork()
  }

  override _final(done: Done): void {
    this.socket.end(() => done())
  }

  override _destroy(error: Error | null, done: Done): void {
    this.socket.destroy()
    done(error)
  }

  /** undici calls these two so that an idle connection does not keep the process alive. */
  ref(): void {
    this.socket.ref()
  }

  unref(): void {
    this.socket.unref()
  }
}
