import { STATUS_CODES } from 'node:http'
import { PROBLEMS, type Problem } from '../base/problem.js'
import type { Head } from '../http/exchange.js'

/** RFC 9457. The `type` names the code's entry in the manual that ships with the package. */
export function renderProblem(
  { code, detail, extra }: Problem,
  id: string | undefined,
  now: number,
): Head & { body: Buffer } {
  const { status, title } = PROBLEMS[code]
  const { retryable = PROBLEMS[code].retryable, originalStatus } = extra
  const type = `urn:oncegate:docs/errors.md#${code}`
  // stripe-node takes an answer without `error` for a success, and picks its exception by this type.
  const kind =
    status >= 500 ? 'api_error' : status === 409 || status === 422 ? 'idempotency_error' : 'invalid_request_error'
  const error = { type: kind, code, message: detail }
  const body = Buffer.from(JSON.stringify({ type, title, status, detail, code, retryable, id, originalStatus, error }))
  const headers = [
    ...['Content-Type', 'application/problem+json', 'Content-Length', String(body.length)],
    ...['Date', new Date(now).toUTCString(), 'Cache-Control', 'no-store'],
    // Stripe's clients obey the first, and OpenAI's and others from the same generator the second.
    ...['Stripe-Should-Retry', String(retryable), 'X-Should-Retry', String(retryable)],
  ]
  if (retryable) headers.push('Retry-After', '1')
  if (status === 401) headers.push('WWW-Authenticate', 'Bearer error="invalid_token"')
  return { status, reason: STATUS_CODES[status] as string, headers, body }
}
