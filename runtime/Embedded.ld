/* Joins the functions' own sections, whose headers would double the object. */
SECTIONS {
  .text : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata.*) }
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }
  .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
  .data : { *(.data .data.*) }
  .bss : { *(.bss .bss.*) }
  .tbss : { *(.tbss .tbss.*) }
  /DISCARD/ : { *(.note.stapsdt .stapsdt.base) }
}
