const STATUS_AT = 'HTTP/1.1 '.length
const ONE = 0x31

/**
 * Turns each `100 Continue` at the start of an answer into a 102, in place.
 *
 * A server may send a 100 unasked (RFC 9110, section 15.2). undici then drops the connection, and with it the answer
 * to a request that ran. It reads past any other 1xx.
 */
export function renameContinues(chunk: Buffer): void {
  let head = 0
  while (chunk[head + STATUS_AT] === ONE && chunk.toString('latin1', head, head + 7) === 'HTTP/1.') {
    const status = head + STATUS_AT
    if (chunk.toString('latin1', status, status + 3) === '100') chunk.write('102', status, 'latin1')
    const end = chunk.indexOf('\r\n\r\n', head)
    if (end < 0) return
    head = end + 4
  }
}
