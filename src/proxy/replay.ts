import { withoutHeader } from '../base/headers.js'
import type { Answer } from '../records/answer.js'
import { NO_BYTES } from '../store/backend.js'
import { decodedFor } from './decode.js'
import type { Reply } from './reply.js'

/** Sends a stored answer, decoded if this client does not accept its Content-Encoding. */
export function sendReplay(reply: Reply, { status, reason, headers: stored, body: [body = NO_BYTES] }: Answer): void {
  const headers = withoutHeader(stored, 'idempotent-replayed')
  headers.push('Idempotent-Replayed', 'true')
  const head = { status, reason, headers }
  const decoded = decodedFor(reply.request.headers, headers, body)
  if (!decoded) return reply.sendWhole('replayed', head, body)

  const send = (): void => {
    try {
      // A body that does not decode goes out as the first client got it.
      if (decoded.errored) return reply.sendWhole('replayed', head, body)
      const plain = withoutHeader(withoutHeader(headers, 'content-encoding'), 'content-length')
      reply.sendStream('replayed', { status, reason, headers: plain }, decoded, body.length)
    } catch (error) {
      reply.fail(error)
    }
  }
  decoded.once('error', send).once('readable', send)
}
