// Package apicompat has only tests. They hold csisim to what it has released: its Go API, and
// the files that users have saved. The command's own tests do so for its flags and the script language.
package apicompat
