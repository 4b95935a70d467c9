<package name="healthbox" project="@PROJECT@">
  <title>healthbox</title>
  <description>Builds the packages healthbox and healthbox-boot</description>
</package>
