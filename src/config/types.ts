// All that the folders below app/ may know of the config.

export type { RedisLocation } from './address.js'
export type { Config } from './load.js'
export type { Needs, Route } from './routes.js'
export type { Selector, Template } from './selector.js'
