import type { IncomingMessage } from 'node:http'
import { PassThrough, type Readable } from 'node:stream'
import { type Budget, CHUNK_OVERHEAD } from '../base/budget.js'
import { OVERLOADED, Problem } from '../base/problem.js'
import { formatDuration, formatSize } from '../base/units.js'
import { NO_BYTES } from '../store/backend.js'
import { noteDropped } from './discard.js'
import type { Reply } from './reply.js'

/** Thrown when the client leaves before its body is whole. */
export const LEFT = Symbol('the client left')

/** Content-Length, or undefined for a chunked body. */
export function declaredLength({ headers }: IncomingMessage): number | undefined {
  return headers['transfer-encoding'] ? undefined : Number(headers['content-length'] ?? 0)
}

/**
 * The body, if all of it came with the head, as most do. Taking it this way skips the stream machinery.
 */
export function bodyAtHand(req: IncomingMessage): Buffer | undefined {
  const length = declaredLength(req)
  if (length === 0) return NO_BYTES
  return req.readableLength === length ? req.read(length) : undefined
}

/** undici destroys a body when the upstream answers early. The request itself would take the client's socket along. */
export function bodyStream(req: IncomingMessage): Readable {
  return req.pipe(new PassThrough())
}

/** Reads a protected request's body within its route's limits. The caller gives its length back to the budget. */
export function readUpload(reply: Reply, budget: Budget): Buffer | Promise<Buffer> {
  const length = declaredLength(reply.req) ?? 0
  const refusal = refusalOf(reply, length, budget.fits(length), budget)
  if (refusal) throw refusal
  const body = bodyAtHand(reply.req)
  if (body) budget.add(body.length)
  return body ?? collect(reply, budget)
}

function refusalOf({ route }: Reply, size: number, fits: boolean, budget: Budget): Problem | undefined {
  const limit = Math.min(route.maxRequestBody, budget.limit)
  if (size > limit) return new Problem('body-too-large', `Send a body of at most ${formatSize(limit)} on this route.`)
  return fits ? undefined : OVERLOADED
}

/** Counts bytes as they arrive, so that a client cannot reserve memory by only promising them. */
function collect(reply: Reply, budget: Budget): Promise<Buffer> {
  const { req, route } = reply
  if (reply.gone) return Promise.reject(LEFT)
  return new Promise((resolve, reject) => {
    let chunks: Buffer[] = []
    let size = 0
    let held = 0
    const stop = (): void => {
      req.off('data', onData).off('end', onEnd).off('close', onClose)
      clearTimeout(stalled)
      clearTimeout(overdue)
      budget.add(-held)
      chunks = []
    }
    const fail = (reason: unknown): void => {
      stop()
      noteDropped(size, 'major')
      reject(reason)
    }
    const onData = (chunk: Buffer): void => {
      size += chunk.length
      const refusal = refusalOf(reply, size, budget.fits(chunk.length), budget)
      if (refusal) return fail(refusal)
      stalled.refresh()
      chunks.push(chunk)
      held += chunk.length + CHUNK_OVERHEAD
      budget.add(chunk.length + CHUNK_OVERHEAD)
    }
    const onEnd = (): void => {
      resolve(Buffer.concat(chunks, size))
      budget.add(size)
      stop()
    }
    const onClose = (): void => fail(LEFT)
    const giveUpAfter = (ms: number, what: string): NodeJS.Timeout =>
      setTimeout(() => {
        reply.res.shouldKeepAlive = false
        fail(new Problem('upload-timeout', `The body ${what} ${formatDuration(ms)}, so nothing ran. Send it again.`))
      }, ms)
    const stalled = giveUpAfter(route.stall, 'stopped arriving for')
    const overdue = giveUpAfter(route.deadline, 'was not whole after')
    req.on('data', onData).on('end', onEnd).on('close', onClose)
  })
}
