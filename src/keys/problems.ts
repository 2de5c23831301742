import { Problem } from '../base/problem.js'
import type { StoreError } from '../store/backend.js'

// What clients are told about their keys and locks.

const ASK_THE_OPERATOR =
  'Do not send it under a new key. Ask the operator to resolve it, and quote the Oncegate-Id header.'

export const REFUSALS = {
  'in-progress': new Problem(
    'in-progress',
    'A request with this key is still running. Send this one again, with the same key, to get its answer.',
  ),
  'key-reused': new Problem(
    'key-reused',
    'This key was used for a different request. Send the original request again, or use a new key for a new one.',
  ),
  'caller-mismatch': new Problem(
    'caller-mismatch',
    'This key was used with other credentials or headers, so the request was neither run nor replayed. The first one ' +
      'may have run. Retry with its headers. To separate tenants, or to let a new token or signature get its replay, ' +
      'the operator can name the caller in one line of config, such as `caller: header.X-Tenant-Id`.',
  ),
  'outcome-unknown': new Problem(
    'outcome-unknown',
    `The first request with this key may have run, and its answer was lost. ${ASK_THE_OPERATOR}`,
  ),
}

export const RESOURCE_BUSY = new Problem(
  'resource-busy',
  'Another request holds a resource that this one needs, so this one did not run. Send it again.',
)

const STILL_RUNNING = 'The upstream has not answered yet, and the request may still finish.'
export const TIMED_OUT = new Problem(
  'upstream-timeout',
  `${STILL_RUNNING} Send it again, with the same key, for its answer.`,
)
export const TIMED_OUT_WITHOUT_KEY = new Problem(
  'upstream-timeout',
  `${STILL_RUNNING} Check before you send it again.`,
  {
    retryable: false,
  },
)

const MAY_HAVE_RUN = 'The upstream received the request but gave no answer, so it may have run.'
/** By the route's `onUnknown`. */
export const ANSWER_LOST = {
  block: new Problem('outcome-unknown', `${MAY_HAVE_RUN} ${ASK_THE_OPERATOR}`),
  retry: new Problem('outcome-unknown', `${MAY_HAVE_RUN} Send it again with the same key.`, { retryable: true }),
}

export function responseUnavailable(originalStatus?: number): Problem {
  const detail =
    'The request ran, but its answer cannot be replayed. Do not send it under a new key; look up its result.'
  return new Problem('response-unavailable', detail, { originalStatus })
}

export const STORE_UNAVAILABLE = new Problem(
  'store-unavailable',
  'The store of keys is unavailable, so this request was not forwarded. Send it again, with the same key.',
)

export function storeUnavailable({ advice }: StoreError): Problem {
  return advice ? new Problem('store-unavailable', `${STORE_UNAVAILABLE.detail} ${advice}`) : STORE_UNAVAILABLE
}
