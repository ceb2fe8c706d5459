/* The SDK's own script does not check this, and an overflow would only fail when the program is loaded. */
ASSERT(SIZEOF(.text) + SIZEOF(.rodata) + SIZEOF(.sdata) + SIZEOF(.sbss) + SIZEOF(.bss) <= sh_gv_code_bytes,
       "the program is larger than a cluster's program memory: raise instruction_mem_size");
