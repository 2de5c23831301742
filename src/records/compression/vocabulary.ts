/**
 * Words of HTTP and of APIs in general. They identify nobody, so they may enter a dictionary even on a route
 * with a single caller.
 */
const WORDS = new Set(
  `0 1 2 8 true false null none ok v1 v2 v3 api http https www com application text json xml html plain utf charset
  problem version encoding doctype head body title meta div span class href no store cache must revalidate private
  public max age nosniff deny sameorigin same origin strict cross site includesubdomains preload accept content type
  authorization gzip br nginx apache express gunicorn uvicorn kestrel envoy php bytes self default src mode block
  accepted active approved authorized automatic available canceled cancelled captured closed complete completed
  confirmed created declined deleted delivered disabled draft enabled error expired failed fulfilled inactive issued
  manual new normal open paid partial pass passed pending posted processed processing queued received refunded
  rejected required requires scheduled sent settled shipped standard submitted succeeded success successful
  successfully unavailable unchecked unfulfilled unknown unpaid updated valid verified low medium high
  account address amount balance bank billing by card charge checkout confirmation credit currency customer data
  debit deposit event fee id intent invoice item items line list message method network object online order orders
  payment payments payout price product receipt receipts refund refunds request result shipping source status
  subscription tax total transaction transfer url user users wallet web withdrawal usd eur gbp en`.split(/\s+/),
)

export function isCommonText(text: string): boolean {
  return text
    .toLowerCase()
    .split(/[^\w\x80-\xff]|_/)
    .every((word) => !word || WORDS.has(word))
}

const SERVER_HEADERS = new Set(
  `server x-powered-by content-type content-encoding cache-control pragma vary allow accept-ranges
  strict-transport-security referrer-policy permissions-policy x-frame-options x-content-type-options x-xss-protection
  access-control-allow-methods access-control-allow-headers access-control-expose-headers access-control-max-age
  cross-origin-opener-policy cross-origin-resource-policy cross-origin-embedder-policy`.split(/\s+/),
)

/** Whether a response header's value comes from the server's set-up, and never from a user's data. */
export function describesServer(headerName: string): boolean {
  return SERVER_HEADERS.has(headerName.toLowerCase())
}
