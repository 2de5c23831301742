/** Every answer that the gateway gives by itself. `retryable` says whether the same request may fare better later. */
export const PROBLEMS = {
  'key-missing': { status: 400, title: 'Idempotency key missing', retryable: false },
  'key-invalid': { status: 400, title: 'Idempotency key invalid', retryable: false },
  'caller-missing': { status: 400, title: 'Caller not identified', retryable: false },
  'resource-unnamed': { status: 400, title: 'Resource not named', retryable: false },
  'request-invalid': { status: 400, title: 'Request cannot be forwarded', retryable: false },
  'token-invalid': { status: 401, title: 'Token invalid', retryable: false },
  'upload-timeout': { status: 408, title: 'Request body too slow', retryable: true },
  'in-progress': { status: 409, title: 'Request in progress', retryable: true },
  'resource-busy': { status: 409, title: 'Resource busy', retryable: true },
  'response-unavailable': { status: 410, title: 'Response unavailable', retryable: false },
  'body-too-large': { status: 413, title: 'Request body too large', retryable: false },
  'key-reused': { status: 422, title: 'Idempotency key reused', retryable: false },
  'caller-mismatch': { status: 422, title: 'Idempotency key used by another caller', retryable: false },
  'internal-error': { status: 500, title: 'Internal error', retryable: false },
  'upstream-unreachable': { status: 502, title: 'Upstream unreachable', retryable: true },
  'outcome-unknown': { status: 502, title: 'Outcome unknown', retryable: false },
  'store-unavailable': { status: 503, title: 'Store unavailable', retryable: true },
  overloaded: { status: 503, title: 'Gateway overloaded', retryable: true },
  'identity-unavailable': { status: 503, title: 'Signing keys unavailable', retryable: true },
  'upstream-timeout': { status: 504, title: 'Upstream timed out', retryable: true },
} as const

export type ProblemCode = keyof typeof PROBLEMS

/** Thrown or handed to the client. Not an Error: refusals are routine, and a stack trace costs more than a replay. */
export class Problem {
  constructor(
    readonly code: ProblemCode,
    readonly detail: string,
    readonly extra: { retryable?: boolean; originalStatus?: number } = {},
  ) {}
}

export const OVERLOADED = new Problem(
  'overloaded',
  'The gateway is at its memory or queue limit and did not forward this request. Send it again shortly.',
)

export const UNREACHABLE = new Problem(
  'upstream-unreachable',
  'The request never reached the upstream, so it did not run. Send it again.',
)

export const UNKNOWN_WITHOUT_KEY = new Problem(
  'outcome-unknown',
  'The upstream received the request but gave no answer, so it may have run. Check before you send it again.',
)

export const INTERNAL_ERROR_NOT_SENT = new Problem(
  'internal-error',
  'The gateway failed before it forwarded this request, so it did not run. Send it again, with the same key.',
  { retryable: true },
)

export const INTERNAL_ERROR_MAYBE_SENT = new Problem(
  'internal-error',
  'The gateway failed after it forwarded this request, so it may have run. Do not send it under a new key.',
)
