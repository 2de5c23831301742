import { STATUS_CODES } from 'node:http'
import { BadValue } from '../base/errors.js'
import type { KeyInfo, Resolution } from '../keys/operator-types.js'

/** Checks an answer that an operator supplies. */
export function operatorAnswer(status: number, body: Buffer, contentType?: string): Resolution['answer'] {
  if (!Number.isInteger(status) || status < 200 || status > 599) throw new BadValue('Give a status from 200 to 599.')
  if ((status === 204 || status === 304) && body.length > 0) throw new BadValue(`A ${status} answer has no body.`)
  if (contentType !== undefined && !/^[ -~]+$/.test(contentType)) {
    throw new BadValue('Give a content type such as application/json.')
  }
  return {
    status,
    reason: STATUS_CODES[status] ?? '',
    body,
    contentType: contentType ?? (body.length > 0 ? 'application/json' : undefined),
  }
}

/** One JSON array, one key on each line, without holding the list in memory. */
export async function* asJsonArray(pages: AsyncIterable<KeyInfo[]>): AsyncIterable<string> {
  let separator = '['
  for await (const page of pages) {
    if (page.length === 0) continue
    yield `${separator}\n${page.map((info) => JSON.stringify(info)).join(',\n')}`
    separator = ','
  }
  yield separator === '[' ? '[]\n' : '\n]\n'
}
