/* The SDK's own script does not check this, and an overflow would only fail when the program is loaded. */
ASSERT(SIZEOF(.text) + SIZEOF(.rodata) + SIZEOF(.sdata) + SIZEOF(.sbss) + SIZEOF(.bss) <= 0x10000,
       "the program is larger than a cluster's 64 KiB of program memory");
